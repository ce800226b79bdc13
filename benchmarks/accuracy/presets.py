"""Train each frozen recipe, score it on the test split, and rewrite the tables of the docs.

    python -m benchmarks.accuracy.presets SPLITS [--only presets/lightgcn/gowalla]

Studies: presets, controls and equations (three seeds each), defaults, ablation and depth.
"""

import time
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

from benchmarks.accuracy.published import BEST_PUBLISHED, PUBLISHED
from benchmarks.common import K, accuracy, parser, record, test_evaluator, training_set
from benchmarks.tables import report
from graphcf.backends import open_device
from graphcf.models import MF, MODELS
from graphcf.models.model import read_preset

CORE_MODELS = "ngcf", "lightgcn", "ultragcn"
NO_LAYERS, START = "mf", "start"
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
    for (model, dataset), seed in product(PUBLISHED, range(3)):
        yield Run("controls", model, dataset, dataset, START, seed=seed)
        if model != "ultragcn":  # which has no layers to take away
            yield Run("controls", model, dataset, dataset, NO_LAYERS, seed=seed)
    for dataset in BEST_PUBLISHED:
        yield Run("equations", "popular", dataset)
        for model, seed in product(CORE_MODELS, range(3)):
            yield Run("equations", model, dataset, "equations", seed=seed)
    for label, settings in ABLATION.items():
        yield Run("ablation", "ultragcn", "amazon-cds", "amazon-cds", label, settings)
    for model in "ngcf", "lightgcn":
        for depth in range(1, 5):
            yield Run("depth", model, "gowalla", "gowalla", str(depth), {"layers": depth})


def model_of(run: Run):
    if run.label not in (NO_LAYERS, START):
        return MODELS[run.model](preset=run.preset, **(run.settings or {}))
    recipe = read_preset(run.model, run.preset)
    shared = recipe.keys() & MF._fields.keys() - {"layer_lr_scale"}
    return MF(**{name: recipe[name] for name in shared}, stop_at=1)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--only", nargs="+", default=[""], help="starts of STUDY/MODEL/DATASET/SEED"
    )
    arguments.add_argument("--device", default="cpu")
    args = arguments.parse_args()
    device = open_device(args.device, args.threads)
    for run in runs():
        if not f"{run.study}/{run.model}/{run.dataset}/{run.seed}".startswith(tuple(args.only)):
            continue
        train = training_set(args.splits, run.dataset)
        model, started = model_of(run), time.process_time()
        if run.label == START:
            scorer = model.trainer(train, device, run.seed).scorer()
        else:
            scorer = model.fit(train, seed=run.seed, device=device).scorer
        cost = {"core_seconds": round(time.process_time() - started, 1), "device": args.device}
        metrics = test_evaluator(args.splits, run.dataset).measure(scorer, device.host, K)
        key = {name: getattr(run, name) for name in ("study", "model", "dataset", "label", "seed")}
        record(args.results / "accuracy.csv", key, accuracy(metrics) | cost)
    report.update(args.results)


if __name__ == "__main__":
    main()
