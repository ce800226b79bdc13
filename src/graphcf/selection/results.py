"""The result of `compare`: its figures, and the tests between them."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from graphcf.core.files import PathLike
from graphcf.data.events import format_time
from graphcf.evaluation.evaluator import PairCounts
from graphcf.evaluation.given_lists import ListCounts
from graphcf.selection import statistics, tables, verdict
from graphcf.selection.folds import Split
from graphcf.selection.measuring import METRICS, REQUESTS, Fold, Key, Result
from graphcf.selection.requests import TITLES
from graphcf.selection.statistics import Difference, Estimate, run_means

Counts = TypeVar("Counts", PairCounts, ListCounts)


class RequestResult(NamedTuple):
    """One kind of request: the best of its baselines, and each model that answered it."""

    name: str
    baseline: Result
    models: list[tuple[Result, Difference]]

    @property
    def key(self) -> Key:
        return REQUESTS, self.name

    @property
    def title(self) -> str:
        return TITLES[self.name]

    @property
    def cases(self) -> int:
        return sum(len(each.users) for each in self.baseline.samples[self.key].values())


@dataclass(eq=False, repr=False)
class Comparison:
    """Prints as a table and a verdict. `save` writes a report or a table; `to_dict` suits JSON."""

    last_fold: Fold
    split: Split
    fold_counts: list[PairCounts]
    seeds: range
    threads: int
    results: list[Result]
    """The best first. A baseline goes before a model that only equals it."""
    request_baselines: list[Result]
    """The baselines of the other kinds of request."""
    against: str | None
    failures: dict[str, str]
    notes: list[str]
    differences: dict[str, Difference] = field(init=False)
    """The leading metric of each entrant that is tested, against the reference's."""

    def __post_init__(self) -> None:
        self.metric, self.counts = f"ndcg@{self.last_fold.k}", total(self.fold_counts)
        self.key: Key = METRICS, self.metric
        self.results.sort(key=lambda result: (-self.score(result), result.role == "model"))
        self.by_label = {result.label: result for result in self.results}
        self.best_baseline = next(result for result in self.results if result.baseline)
        self.reference = next(result for result in self.results if result.role != "model")
        if self.against is not None:
            self.reference = self.by_label[self.against]
        self.differences = {
            result.label: self.paired(result, self.key)
            for result in self.results
            if result is not self.reference and (self.against or not result.baseline)
        }
        self.notes += verdict.cautions(self)

    def score(self, result: Result) -> float:
        return result.estimates[self.key].mean

    def paired(self, result: Result, key: Key, other: Result | None = None) -> Difference:
        return statistics.paired(result.samples[key], (other or self.reference).samples[key])

    @cached_property
    def best_model(self) -> Result | None:
        """The best chosen model that clearly beats the reference, or else the best of all."""
        tested = [self.by_label[label] for label in self.differences]
        models = [each for each in tested if each.role == "model"] or tested
        clear = (each for each in models if self.differences[each.label].sign > 0)
        return next(clear, next(iter(models), None))

    @property
    def decision(self) -> str | None:
        """Of the best model: `ship`, `keep` if it is clearly worse, or `unclear`."""
        if (model := self.best_model) is None:
            return None
        return ("unclear", "ship", "keep")[self.differences[model.label].sign]

    @property
    def winner(self) -> str | None:
        """A model that clearly beats the reference, or the reference if none is even ahead."""
        model, base = self.best_model, self.score(self.reference)
        if model and self.decision == "ship":
            return model.label
        is_ahead = any(self.score(self.by_label[label]) > base for label in self.differences)
        return self.reference.label if base and not is_ahead else None

    @property
    def verdict(self) -> list[str]:
        """A headline, then the sentences that support it."""
        return verdict.findings(self)

    @cached_property
    def kinds(self) -> list[RequestResult]:
        """Their tests are a family of their own."""
        baselines, tests = {}, dict[tuple[str, Result], Difference]()
        for name in TITLES:
            key = REQUESTS, name
            if own := [each for each in self.request_baselines if key in each.samples]:
                baselines[name] = best = max(own, key=lambda each: each.estimates[key].mean)
                models = (each for each in self.results if key in each.samples)
                tests |= {(name, each): self.paired(each, key, best) for each in models}
        tests = statistics.corrected(tests)
        return [
            RequestResult(
                name, best, [(m, test) for (own, m), test in tests.items() if own == name]
            )
            for name, best in baselines.items()
        ]

    @cached_property
    def rule_costs(self) -> dict[str, Difference]:
        """For each model, the change that the rules make."""
        ruled = {each.without_rules: each for each in self.results if each.without_rules}
        tests = {n: self.paired(each, self.key, self.by_label[n]) for n, each in ruled.items()}
        return statistics.corrected(tests)

    @cached_property
    def list_counts(self) -> dict[str, ListCounts]:
        return {each.label: total(each.list_counts) for each in self.results if each.list_counts}

    def __repr__(self) -> str:
        return tables.terminal(self)

    def to_dict(self) -> dict[str, Any]:
        starts = [cut and format_time(cut) for cut in self.split.cuts]
        return {
            "metric": self.metric,
            "verdict": " ".join(self.verdict),
            "decision": self.decision,
            "winner": self.winner,
            "best_baseline": self.best_baseline.label,
            "against": self.reference.label,
            "split": self.split.description,
            "folds": [
                {"test_from": start, "counts": asdict(counts)}
                for start, counts in zip(starts, self.fold_counts, strict=True)
            ],
            "seeds": list(self.seeds),
            "repeats": self.last_fold.evaluator.repeats,
            "counts": asdict(self.counts),
            "models": {result.label: self._described(result) for result in self.results},
            "requests": {kind.name: _of_kind(kind) for kind in self.kinds},
            "failures": self.failures,
            "notes": self.notes,
        }

    def save(self, path: PathLike, title: str = "") -> None:
        """Write a table if `path` ends in .csv, .md, .tex or the like, else the HTML report."""
        tables.save({title: self}, path, title)

    def _described(self, result: Result) -> dict[str, Any]:
        k, counts = self.last_fold.k, self.list_counts.get(result.label)
        return {
            "baseline": result.baseline,
            **{
                name: _plain(result.section(name)) for name in (METRICS, *self.last_fold.breakdowns)
            },
            f"coverage@{k}": result.mean("coverage"),
            f"novelty@{k}": result.mean("novelty"),
            "against_baseline": _of_test(self.differences.get(result.label)),
            "with_rules": _of_test(self.rule_costs.get(result.label)),
            "runs": run_means(result.samples[self.key]).tolist(),
            "lists": counts and asdict(counts),
            "fit_seconds": result.seconds,
            "recipe": result.recipe,
        }


class Comparisons(dict[str, Comparison]):
    """One for each data set, by name. It prints and saves as one table."""

    @property
    def failures(self) -> dict[str, str]:
        return {f"{m} on {n}": why for n, each in self.items() for m, why in each.failures.items()}

    def __repr__(self) -> str:
        parts = [f"{name}\n\n{each}" for name, each in self.items()]
        return "\n\n".join([*parts, tables.terminal_overview(self)])

    def to_dict(self) -> dict[str, Any]:
        return {"data": {name: each.to_dict() for name, each in self.items()}}

    def save(self, path: PathLike, title: str = "") -> None:
        tables.save(self, path, title)


def correct_together(comparisons: Iterable[Comparison]) -> None:
    """The tests of one table are one family, whatever data sets they are on."""
    tests = {(each, label): t for each in comparisons for label, t in each.differences.items()}
    for (comparison, label), test in statistics.corrected(tests).items():
        comparison.differences[label] = test


def total(counts: Sequence[Counts]) -> Counts:
    """Over the folds, so that a user counts once in each."""
    return type(counts[0])(*map(sum, zip(*map(astuple, counts), strict=True)))


def _plain(estimates: dict[str, Estimate]) -> dict[str, dict[str, float]]:
    return {name: each._asdict() for name, each in estimates.items()}


def _of_test(test: Difference | None) -> dict[str, float] | None:
    return test and test.estimate._asdict() | {"p_value": test.p_value}


def _of_kind(kind: RequestResult) -> dict[str, Any]:
    models = {
        model.label: model.estimates[kind.key]._asdict() | {"against_baseline": _of_test(test)}
        for model, test in kind.models
    }
    baseline = {"name": kind.baseline.label} | kind.baseline.estimates[kind.key]._asdict()
    return {"cases": kind.cases, "baseline": baseline, "models": models}
