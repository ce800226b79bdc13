"""`graphcf.compare`: train the chosen models and the baselines, and measure them with any lists."""

import csv
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, overload

from graphcf.backends import Backend, open_backend
from graphcf.core.errors import ConfigError, GraphCFError, TrainingError, was_interrupted
from graphcf.data.interactions import Interactions
from graphcf.data.splits import Moment
from graphcf.models import Model
from graphcf.models.baseline_search import TunedBaseline
from graphcf.recommend.eligibility import Eligibility
from graphcf.recommend.recommender import Recommender
from graphcf.recommend.request import Request
from graphcf.selection import entrants
from graphcf.selection.entrants import Choices, Chosen, Given, takes_budget
from graphcf.selection.folds import Split, backtest, check_split, one_split
from graphcf.selection.measuring import METRICS, REQUESTS, Fold, Result
from graphcf.selection.results import Comparison, Comparisons, correct_together
from graphcf.selection.serving import ModelAnswers, check_trained
from graphcf.training.job import check_inputs
from graphcf.training.progress import Progress

_MIN_SHARE = 0.25  # of its even share, which a baseline keeps if earlier ones overran


class _Options(NamedTuple):
    k: int
    repeats: bool
    seeds: range
    against: str | None
    rules: dict[str, Any]
    backend: Backend
    progress: bool


@overload
def compare(data: Interactions, models: Choices = (), **options: Any) -> Comparison: ...
@overload
def compare(
    data: Mapping[str, Interactions], models: Choices = (), **options: Any
) -> Comparisons: ...
def compare(  # type: ignore[misc]
    data: Interactions | Mapping[str, Interactions],
    models: Choices = (),
    *,
    lists: Mapping[str, Any] | None = None,
    test: Interactions | Mapping[str, Interactions] | None = None,
    at: Moment | None = None,
    folds: int | None = None,
    seeds: int = 1,
    against: str | None = None,
    k: int = 20,
    repeats: bool = False,
    budget: float | None = None,
    baselines: str | Iterable[str] | None = None,
    als: bool = True,
    min_degree: int | None = None,
    filters: Any = None,
    max_per: Any = None,
    boost: Any = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = False,
) -> Comparison | Comparisons:
    """Train `models` and the baselines on one part of `data`, and measure them on the other.

    - `data`: a log, or a mapping from names to several.
    - `models`: names, untrained or trained models, or model files; or a mapping from labels to
      them. The default is auto.
    - `lists`: a mapping from labels to frames or files of lists that anything else made.
    - `test`: the test set, or one for each name. Otherwise the last fifth is held out, or all from
      the time `at`, or a random fifth if there are no times.
    - `folds`: test on that many successive periods.
    - `min_degree`: keep the k-core. With `folds`, it is that of each fold's own past.
    - `seeds`: train each model that many times, from `seed` up.
    - `against`: the label that the others are tested against; else the best baseline or lists.
    - `budget`: the seconds that auto and the tuned baselines share, over all of their runs.
    - `baselines`: which of cosine, rp3beta, ease and als to tune. By default all that fit, and
      none if `als` is false.
    - `filters`, `max_per`, `boost`: also measure each model under these rules.

    A model that fails is listed in the result's `failures`, and the others go on.
    """
    logs, tests = _by_name(data, test, seed)
    check_split(test, at, folds, seeds)
    given = {"filters": filters, "max_per": max_per, "boost": boost}
    rules = {name: rule for name, rule in given.items() if rule}
    request = Request(k=k, **rules)
    asked = entrants.checked_choices(models, lists, baselines, als, against, repeats, budget)
    runs = range(int(seed), int(seed) + seeds)
    options = _Options(
        request.k, repeats, runs, against, rules, open_backend(threads=threads), progress
    )
    experiments = []
    for name, log in logs.items():
        Eligibility(log.all_items, log.catalog, ()).rules(request)  # for its checks
        if folds:
            split = backtest(log, folds, at, min_degree)
        else:
            log = log.core(min_degree) if min_degree else log
            split = one_split(log, tests.get(name), at, repeats, runs[0])
        experiments.append(
            _Experiment(name, log, split, asked, budget and budget / len(logs), options)
        )
    done = {each.name: each.run() for each in experiments}
    correct_together(done.values())
    return Comparisons(done) if isinstance(data, Mapping) else done[""]


def _by_name(data: Any, test: Any, seed: int) -> tuple[dict[str, Any], dict[str, Any]]:
    if not isinstance(data, Mapping):
        check_inputs(seed, data=data, test=test)
        return {"": data}, {"": test}
    tests = {} if test is None else test
    if not (data and isinstance(tests, Mapping) and tests.keys() <= data.keys()):
        raise ConfigError("Give at least one data set, and each test set under its data's name.")
    for name, log in data.items():
        check_inputs(seed, data=log, test=tests.get(name))
    return {str(n): log for n, log in data.items()}, {str(n): log for n, log in tests.items()}


class _SharedBudget:
    """Shares a budget out. The chosen models have half of it if tuned baselines want some too."""

    def __init__(self, seconds: float, models: Iterable[object], runs: int) -> None:
        counts = Counter(isinstance(m, TunedBaseline) for m in models if takes_budget(m))
        self.due = {tuned: seconds / len(counts) / (n * runs) for tuned, n in counts.items()}
        """For one fit, by whether it is a baseline's."""
        self._fits = counts[True] * runs
        self._left = self._fits * self.due.get(True, 0)

    def given_to(self, model: Model) -> Model:
        """A baseline also has what those before it left. Auto's plan must not follow the clock."""
        seconds = self.due[tuned := isinstance(model, TunedBaseline)]
        if tuned:
            seconds = max(self._left / self._fits, _MIN_SHARE * seconds)
        return model._given_only(model.given | {"budget": seconds})

    def charge(self, model: Model, seconds: float) -> None:
        if isinstance(model, TunedBaseline):
            self._left, self._fits = self._left - seconds, self._fits - 1


class _Experiment:
    """The comparison on one data set. Whatever can be refused is refused before it runs."""

    def __init__(
        self,
        name: str,
        data: Interactions,
        split: Split,
        asked: Chosen,
        budget: float | None,
        options: _Options,
    ) -> None:
        self.name, self._data, self._split, self._options = name, data, split, options
        cuts, runs = split.cuts, len(split.cuts) * len(options.seeds)
        self._last = last = self._fold(len(cuts) - 1, None)
        self._entrants, self._notes = entrants.all_entrants(
            asked,
            data,
            last.train,
            name,
            cuts,
            options.repeats,
            budget and budget / runs,
            options.backend,
        )
        if options.against is not None and options.against not in self._entrants:
            raise ConfigError(f"against is {options.against!r}, which needs times. Choose another.")
        for label, entrant in self._entrants.items():
            for cut, one in zip(cuts, () if isinstance(entrant, Model) else entrant, strict=False):
                if isinstance(one, Recommender):
                    check_trained(label, one, last.train, last.test, cut)
                elif cut == cuts[-1]:
                    last.checked_lists(label, one)
        self._budget = None
        if budget:
            self._budget = _SharedBudget(budget, self._entrants.values(), runs)
            if due := self._budget.due.get(True):
                self._notes.append(
                    f"The budget left each tuned baseline about {due:.3g} s a fit. With more, they "
                    "may score higher."
                )
        self._results: dict[str, Result] = {}
        self._failures: dict[str, str] = {}
        self._shown = Progress(options.progress)

    def _fold(self, number: int, groups: Any) -> Fold:
        k, repeats, seeds, *_, backend, _ = self._options
        halves, whole = self._split.halves(number), self._data if self._split.cuts[1:] else None
        return Fold(number, whole, halves, k, repeats, seeds[0], backend, groups)

    def run(self) -> Comparison:
        split, last, options = self._split, self._last, self._options
        self._shown.say("\n".join([f"{self.name} {split.description}".lstrip(), *self._notes]))
        counts, request_baselines = [], dict[str, Result]()
        for number in range(len(split.cuts)):
            fold = last if number == last.number else self._fold(number, last.groups)
            place = f"\nFold {number + 1} of {len(split.cuts)}. " * (len(split.cuts) > 1)
            self._shown.say(f"{place}Scoring {fold.evaluator.n_users:,} users.")
            for turn, (label, entrant) in enumerate(self._entrants.items(), 1):
                if label not in self._failures:
                    self._shown.say(f"\n[{turn}/{len(self._entrants)}] {label}")
                    self._enter(label, entrant, fold)
            counts.append(fold.evaluator.counts)
            for kind in vars(fold).get("kinds", ()):  # only if a model has asked for them
                for name, values in kind.baselines.items():
                    result = request_baselines.setdefault(name, Result(name, "simple baseline"))
                    result.add((REQUESTS, kind.name), number, kind.owners, values)
        results = [
            each
            for each in self._results.values()
            if (each.without_rules or each.label) not in self._failures
        ]
        if not any(result.baseline for result in results):
            raise TrainingError(" ".join(["No baseline could be measured.", *self._notes]))
        against = None if options.against in self._failures else options.against
        return Comparison(
            last,
            split,
            counts,
            options.seeds,
            options.backend.threads,
            results,
            list(request_baselines.values()),
            against,
            self._failures,
            self._notes,
        )

    def _enter(self, label: str, entrant: Model | Given, fold: Fold) -> None:
        if not isinstance(entrant, Model):
            if isinstance(one := entrant[fold.number], Recommender):
                if fold is not self._last:  # a model without times shows only in its pairs
                    cut = self._split.cuts[fold.number]
                    check_trained(label, one, fold.train, fold.test, cut)
                result = self._result(label, "model", "a model that was trained earlier")
                result.recipe = one.recipe
                self._measure(result, one, fold)
            else:
                result = self._result(label, "lists", "lists that were given")
                fold.measure_lists(result, one)
                self._shown.say(f"Read as {one.understood}.")
            return
        role = "baseline" if isinstance(entrant, TunedBaseline) else "simple baseline"
        result = self._result(label, role if entrant._is_baseline else "model", entrant._summary)
        try:
            for seed in self._options.seeds:
                self._measure(result, self._fit(result, entrant, fold.train, seed), fold)
        except Exception as error:  # whatever it is, the other models' work should survive it
            if was_interrupted(error):
                raise
            self._failures[label] = str(error) if isinstance(error, GraphCFError) else repr(error)
            self._notes.append(f"{label} failed and is left out: {self._failures[label]}")
            self._shown.warn(self._notes[-1])

    def _result(self, label: str, role: str, about: str, plain: str | None = None) -> Result:
        return self._results.setdefault(label, Result(label, role, about, plain))

    def _fit(self, result: Result, model: Model, train: Interactions, seed: int) -> Recommender:
        budget, options = self._budget if takes_budget(model) else None, self._options
        model = budget.given_to(model) if budget else model
        with TemporaryDirectory(prefix="graphcf-") as folder:
            path, started = Path(folder, "curve.csv"), time.perf_counter()
            trained = model.fit(
                train, seed=seed, device=options.backend, curve=path, progress=options.progress
            )
            result.runs["seconds"].append(time.perf_counter() - started)
            if seed == options.seeds[0]:
                result.recipe, result.curve = trained.recipe, _read_curve(path)
        if budget:
            budget.charge(model, result.runs["seconds"][-1])
        return trained

    def _measure(self, result: Result, model: Recommender, fold: Fold) -> None:
        k, backend, rules = self._options.k, self._options.backend, self._options.rules
        answers = ModelAnswers(model, fold.evaluator, backend, {})
        fold.measure_model(result, answers, with_kinds=not result.baseline)
        score = result.samples[METRICS, f"ndcg@{k}"][fold.number].values[-1].mean()
        self._shown.say(f"Test ndcg@{k} {score:.4f}.")
        if rules and not result.baseline:
            ruled = self._result(f"{result.label} + rules", "model", result.about, result.label)
            answers = ModelAnswers(model, fold.evaluator, backend, rules)
            fold.measure_model(ruled, answers, with_kinds=False)


def _read_curve(path: Path) -> list[dict[str, Any]]:
    """Rows without their empty cells: a run with nothing held out has no metrics."""
    if not path.exists():
        return []
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            {name: cell if name == "run" else float(cell) for name, cell in row.items() if cell}
            for row in csv.DictReader(file)
        ]
