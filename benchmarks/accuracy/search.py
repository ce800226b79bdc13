"""Score one recipe on validation data cut from a training set, and add it to the search's record.

    python -m benchmarks.accuracy.search SPLITS lightgcn gowalla preset=gowalla temperature=0.12

It never opens the test file. Settings that are not given are the preset's, or else the defaults.
"""

import json
import time

from benchmarks.common import K, accuracy, parser, record, training_set
from graphcf.backends import open_device
from graphcf.evaluation.evaluator import Evaluator
from graphcf.models import create


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("model")
    arguments.add_argument("dataset")
    arguments.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    arguments.add_argument("--device", default="cpu")
    args = arguments.parse_args()

    train, valid = training_set(args.splits, args.dataset).split(test_share=0.1)
    model = create(args.model, overrides=args.settings)
    device = open_device(args.device, args.threads)
    started = time.process_time()
    trainer = model.trainer(train, device)
    while trainer.done < trainer.steps:
        trainer.step()
    cost = {"core_seconds": round(time.process_time() - started, 1), "device": args.device}
    metrics = Evaluator(train, valid).measure(trainer.scorer(), device.host, K)
    settings = " ".join(
        f"{name}={json.dumps(value, separators=(',', ':')).strip(chr(34))}"
        for name, value in model.settings_for(train).items()
    )
    key = {"model": args.model, "dataset": args.dataset, "settings": settings}
    record(args.results / "search.csv", key, accuracy(metrics) | cost)


if __name__ == "__main__":
    main()
