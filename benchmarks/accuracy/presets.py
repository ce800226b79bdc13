"""Train each frozen recipe, score it on the test split, and rewrite the tables of the docs.

    python -m benchmarks.accuracy.presets SPLITS [--only presets/lightgcn/gowalla]

Studies: presets (three seeds each), defaults, equations, ablation and depth.
"""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from benchmarks.accuracy.published import PUBLISHED
from benchmarks.common import K, accuracy, parser, record, test_evaluator, training_set
from benchmarks.tables import report
from graphcf.backends import open_backend
from graphcf.models import MODELS

CORE_MODELS = "ngcf", "lightgcn", "ultragcn"
# Each row's L2 is the best of its own search on validation data.
ABLATION = {
    "L_O": {"w1": 1, "w2": 0, "w3": 1, "w4": 0, "item_weight": 0, "l2": 2.5},
    "L_O + L_C": {"item_weight": 0, "l2": 0.2},
    "L_O + L_C + L_I": {},
}


class Run(NamedTuple):
    study: str
    model: str
    dataset: str
    preset: str | None = None
    label: str = ""
    settings: dict[str, Any] | None = None
    seed: int = 0


def runs() -> Iterator[Run]:
    for model, dataset in PUBLISHED:
        for seed in range(3):
            yield Run("presets", model, dataset, dataset, seed=seed)
    for model in ("popular", "mf", *CORE_MODELS):
        yield Run("defaults", model, "ml-1m")
    for model in CORE_MODELS:
        yield Run("equations", model, "ml-1m", "equations")
    for label, settings in ABLATION.items():
        yield Run("ablation", "ultragcn", "amazon-cds", "amazon-cds", label, settings)
    for model in "ngcf", "lightgcn":
        for depth in range(1, 5):
            yield Run("depth", model, "gowalla", "gowalla", str(depth), {"layers": depth})


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", default="", help="the start of STUDY/MODEL/DATASET/SEED")
    args = arguments.parse_args()
    backend = open_backend(threads=args.threads)
    for run in runs():
        if not f"{run.study}/{run.model}/{run.dataset}/{run.seed}".startswith(args.only):
            continue
        train = training_set(args.splits, run.dataset)
        model = MODELS[run.model](preset=run.preset, **(run.settings or {}))
        started = time.process_time()
        fitted = model.fit(train, seed=run.seed, device=backend)
        cost = {"core_seconds": round(time.process_time() - started, 1)}
        metrics = test_evaluator(args.splits, run.dataset).measure(fitted.scorer, backend, K)
        key = {name: getattr(run, name) for name in ("study", "model", "dataset", "label", "seed")}
        record(args.results / "accuracy.csv", key, accuracy(metrics) | cost)
    report.update(args.results)


if __name__ == "__main__":
    main()
