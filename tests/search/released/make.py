"""How release 0.2.0 wrote these files. Never write them again."""

import json
from contextlib import suppress
from pathlib import Path
from unittest import mock

import graphcf
from graphcf.training.checkpoint import Checkpoint
from graphcf.training.trainer import Trainer

HERE = Path(__file__).parent
RUNS = {
    "preset": (lambda: graphcf.LightGCN("equations", dim=4, epochs=12), 0.5),
    "trial": (lambda: graphcf.MF(dim=4, epochs=10, half_life=0), 0.3),
    "after-trials": (lambda: graphcf.MF(dim=4, epochs=10), 0.97),
    "auto": (lambda: graphcf.Auto(budget=6), 0.75),
}
"""Each model, and the share of its steps after which it was interrupted."""


def log():
    return graphcf.read(HERE / "log.csv")


def tune(out, trials):
    model = graphcf.MF(dim=4, epochs=5)
    return graphcf.tune(log(), model, out=out, trials=trials, threads=1, resume=True)


def fit(name, path, saved_at=None, **options):
    """The model, or None if it was interrupted after its checkpoint; and the steps taken."""
    steps, step, model = [], Trainer.step, None

    def counted(trainer):
        if len(steps) == saved_at:
            raise KeyboardInterrupt
        if type(trainer.encoder).__name__ != "SequenceEncoder":  # 0.2.0 had none
            steps.append(1)
        return step(trainer)

    with (
        mock.patch.object(Trainer, "step", counted),
        mock.patch.object(Checkpoint, "is_due", lambda _: len(steps) == saved_at),
        suppress(KeyboardInterrupt),
    ):
        model = RUNS[name][0]().fit(log(), threads=1, checkpoint=path, **options)
    return model, len(steps)


if __name__ == "__main__":
    from graphcf.models.config_files import write_config

    from graphcf.models.auto import budget

    budget.time = mock.Mock(monotonic=lambda: 1e12)
    expected = {}
    for name, (_, share) in RUNS.items():
        model, steps = fit(name, None)
        fit(name, HERE / f"{name}.interrupted", saved_at=int(share * steps))
        settings = model.recipe["settings"]
        write_config(HERE / f"{name}.recipe.toml", model.recipe["model"], settings, "0.2.0")
        top = [row.item for row in model.recommend_all(1)]
        expected[name] = {"steps_left": steps - int(share * steps), "top": " ".join(top)}
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    tune(HERE / "tuned.toml", 3)
