"""`graphcf.compare`: train the chosen models and the baselines on one split, and measure them."""

import csv
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from graphcf.backends import Backend, open_backend
from graphcf.core.errors import ConfigError, DataError, GraphCFError, TrainingError, was_interrupted
from graphcf.data.events import format_time
from graphcf.data.interactions import Interactions
from graphcf.data.splits import Moment
from graphcf.evaluation.evaluator import Evaluator
from graphcf.models import Model
from graphcf.recommend.request import checked_k
from graphcf.selection import entrants
from graphcf.selection.comparison import Comparison, Result
from graphcf.selection.measuring import Yardstick
from graphcf.training.job import check_inputs
from graphcf.training.progress import Progress

_TEST_SHARE = 0.2
_FEW_USERS = 100
_MANY_REPEATS = 0.1


def compare(
    data: Interactions,
    models: entrants.Choices = (),
    *,
    test: Interactions | None = None,
    at: Moment | None = None,
    k: int = 20,
    repeats: bool = False,
    budget: float | None = None,
    als: bool = True,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Train `models` and the baselines on one half of `data`, and measure them on the other.

    `models` holds names or untrained models, or maps labels to them; the default is auto. Auto
    and ALS may each take `budget` seconds. With `test`, all of `data` is for training. Otherwise
    the last fifth is held out, or all from the time `at`, or a random fifth if there are no times.
    A model that fails is listed in the result's `failures`, and the others go on.
    """
    check_inputs(seed, data=data, test=test)
    k, seed, backend = checked_k(k), int(seed), open_backend(threads=threads)
    chosen, shown = entrants.chosen(models, repeats, budget, als), Progress(progress)
    train, test, split = _halves(data, test, at, repeats, seed)
    yardstick = Yardstick(Evaluator(train, test, repeats=repeats), k, seed)
    everyone, notes = entrants.with_baselines(chosen, train, repeats, budget, als)
    shown.say("\n".join([f"{split} Scoring {yardstick.evaluator.n_users:,} users.", *notes]))

    results, failures = [], {}
    for number, (label, model) in enumerate(everyone.items(), 1):
        shown.say(f"\n[{number}/{len(everyone)}] {label}")
        try:
            results.append(_run(label, model, train, yardstick, backend, seed, progress))
            shown.say(f"Test {yardstick.metric} {results[-1].score:.4f}.")
        except Exception as error:  # whatever it is, the other models' work should survive it
            if was_interrupted(error):
                raise
            failures[label] = str(error) if isinstance(error, GraphCFError) else repr(error)
            notes.append(f"{label} failed and is left out: {failures[label]}")
            shown.warn(notes[-1])
    if not any(result.baseline for result in results):
        raise TrainingError(" ".join(["No baseline could be measured.", *notes]))
    results.sort(key=lambda result: (-result.score, not result.baseline))
    notes += _cautions(yardstick.evaluator)
    return Comparison(train, yardstick, split, seed, backend.threads, results, failures, notes)


def check_split(test: object, at: object) -> None:
    if test is not None and at is not None:
        raise ConfigError("Both a test set and a cut-off time were given. Drop one.")


def _halves(
    data: Interactions, test: Interactions | None, at: Moment | None, repeats: bool, seed: int
) -> tuple[Interactions, Interactions, str]:
    """Training data, test data, and a sentence on how they were parted."""
    check_split(test, at)
    if test is not None:
        return data, test, "The test set was given apart."
    method = data.split_method(None, at)
    if method == "random" and repeats and data.pairs.repeats is not None:
        # A split of pairs would leave no repeat to find. But a pair's weight covers all of its
        # events, and would tell the models about those that are held out.
        if data.weights_requested:
            raise DataError(
                "Without times, weighted repeats cannot be split. Give --test, or drop the weights."
            )
        unweighted = replace(data, pairs=replace(data.pairs, weights=None))
        halves = unweighted.split_events(_TEST_SHARE, seed)
        return *halves, "The test set is a random fifth of the events."
    train, test = data.split(method, test_share=_TEST_SHARE, at=at, seed=seed)
    if method == "time" and (times := test.events().times) is not None:
        return train, test, f"The test set is everything from {format_time(times.min())} UTC on."
    return train, test, "The test set is a random fifth of each user's items."


def _run(
    label: str,
    model: Model,
    train: Interactions,
    yardstick: Yardstick,
    backend: Backend,
    seed: int,
    progress: bool,
) -> Result:
    with TemporaryDirectory(prefix="graphcf-") as folder:
        path, started = Path(folder, "curve.csv"), time.perf_counter()
        trained = model.fit(train, seed=seed, device=backend, curve=path, progress=progress)
        seconds = time.perf_counter() - started
        curve = _read_curve(path) if path.exists() else []
    measures = yardstick.measure(trained.pipeline, backend)
    return Result(label, model._is_baseline, trained.recipe, seconds, curve, measures)


def _read_curve(path: Path) -> list[dict[str, Any]]:
    """Rows without their empty cells: a run with nothing held out has no metrics."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            {name: cell if name == "run" else float(cell) for name, cell in row.items() if cell}
            for row in csv.DictReader(file)
        ]


def _cautions(evaluator: Evaluator) -> list[str]:
    counts, cautions = evaluator.counts, []
    if evaluator.n_users < _FEW_USERS:
        cautions.append(
            f"The test set scores only {evaluator.n_users} of the users, "
            "so intervals and p-values are rough."
        )
    if (share := counts.seen_pairs / (counts.seen_pairs + counts.scored_pairs)) >= _MANY_REPEATS:
        cautions.append(
            f"{share:.0%} of the test pairs with a known user and item are repeats, and are left "
            "out. To recommend and score those too, add --repeats."
        )
    return cautions
