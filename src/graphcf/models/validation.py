"""Choosing a model's few sensitive settings on data held out from its training set."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from graphcf.data.interactions import Interactions
from graphcf.errors import DataError
from graphcf.evaluation.evaluator import Evaluator
from graphcf.models.defaults import Knob, Shape
from graphcf.models.model import Job
from graphcf.objectives.batches import steps_per_epoch
from graphcf.training.loop import Outcome

HELD_OUT_SHARE = 0.1
FEWEST_USERS = 20  # a choice made on fewer is noise
MOST_TRIALS = 8
_MOST_TURNS = 3
_MOST_SCORES = 400_000_000  # users × items in one validation
_BUDGET = 2e10  # in the units of `_work`: about ten seconds on two cores


class HeldOut(NamedTuple):
    train: Interactions
    evaluator: Evaluator


def hold_out(job: Job) -> HeldOut | None:
    """The user's validation data, or a part of the training data; None if that is too small."""
    max_users = max(1000, _MOST_SCORES // len(job.train.items))
    if job.valid is not None:
        return HeldOut(job.train, Evaluator(job.train, job.valid, max_users))
    # After a cut in time, a log of one-off visitors has nobody to validate on.
    for method in dict.fromkeys([job.train.split_method(), "random"]):
        try:
            train, valid = job.train.split(method, test_share=HELD_OUT_SHARE, seed=job.seed)
            evaluator = Evaluator(train, valid, max_users)
        except DataError:
            continue
        if evaluator.n_users >= FEWEST_USERS:
            job.loop.progress.say(f"Validating on {evaluator.n_users:,} users ({method} split).")
            return HeldOut(train, evaluator)
    job.loop.progress.say("There is too little data to validate on, so the defaults stand.")
    return None


def trials_within_budget(settings: Mapping[str, Any], shape: Shape) -> int:
    """From the size of the work and never from a clock, so that a fit can be repeated."""
    return max(1, min(MOST_TRIALS, int(_BUDGET / _work(settings, shape))))


def climb(
    trial: Callable[[dict[str, Any]], Outcome],
    start: Mapping[str, Any],
    knobs: list[Knob],
    trials: int,
) -> tuple[dict[str, Any], Outcome]:
    """Turn one knob at a time, up or else down, for as long as the score improves."""
    chosen: dict[str, Any] = {}
    best, left = trial(chosen), trials - 1
    for knob in knobs:
        for factor in knob.factor, 1 / knob.factor:
            turns = 0
            while left and turns < _MOST_TURNS:
                scale = factor ** (turns + 1)
                candidate = chosen | {n: float(f"{start[n] * scale:.3g}") for n in knob.names}
                outcome, left = trial(candidate), left - 1
                if outcome.score <= best.score:
                    break
                chosen, best, turns = candidate, outcome, turns + 1
            if turns:
                break
    return chosen, best


def _work(settings: Mapping[str, Any], shape: Shape) -> float:
    """Roughly the nanoseconds that a run takes on one core."""
    layers, dim = settings.get("layers", 0), settings["dim"]
    widths = layers if isinstance(layers, list) else []
    depth, width = len(widths) if widths else layers, dim + sum(widths)
    batches = steps_per_epoch(
        settings["batching"], settings["batch_size"], shape.users, shape.pairs
    )
    rows = shape.users if settings["batching"] == "users" else shape.pairs
    shared = settings["objective"] != "bpr"
    negatives = min(settings["negatives"], shape.items) / 30 if shared else settings["negatives"]
    pairs = shape.pairs * (1 + settings.get("neighbours", 0))
    nodes = shape.users + shape.items
    step = 1e6 + nodes * (dim + 5 * sum(widths)) + depth * shape.pairs * dim / 5
    return settings["epochs"] * (batches * step + width * (rows * negatives + pairs / 10))
