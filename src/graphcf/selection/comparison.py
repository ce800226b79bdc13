"""The result of `compare`: its figures, what they mean, and its table."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

from graphcf.core.files import PathLike, atomic_path
from graphcf.core.text import format_table
from graphcf.data.interactions import Interactions
from graphcf.selection import statistics
from graphcf.selection.als import ALS
from graphcf.selection.measuring import Measures, Yardstick
from graphcf.selection.statistics import Difference, Estimate


class Result(NamedTuple):
    label: str
    baseline: bool
    recipe: dict[str, Any]
    seconds: float
    """The whole fit, with its choices on validation."""
    curve: list[dict[str, Any]]
    measures: Measures

    @property
    def score(self) -> float:
        """The leading metric."""
        return float(self.measures.per_user.mean())

    @property
    def simple(self) -> bool:
        return self.baseline and self.recipe["model"] != ALS.name


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Prints as a table and a verdict. `save` writes the report, and `to_dict` suits JSON."""

    train: Interactions
    yardstick: Yardstick
    split: str
    seed: int
    threads: int
    results: list[Result]
    """The best first. A baseline goes before a model that only equals it."""
    failures: dict[str, str]
    notes: list[str]

    @property
    def best_baseline(self) -> Result:
        return next(result for result in self.results if result.baseline)

    @property
    def best_model(self) -> Result | None:
        """The best chosen model that clearly beats the baselines, or else the best of all."""
        models = [result for result in self.results if not result.baseline]
        return next(filter(self._clearly_better, models), next(iter(models), None))

    @cached_property
    def differences(self) -> dict[str, Difference]:
        """Each chosen model's leading metric against the best baseline's."""
        models = {r.label: r.measures.per_user for r in self.results if not r.baseline}
        return statistics.differences(models, self.best_baseline.measures.per_user)

    @property
    def winner(self) -> str | None:
        """A model that clearly beats the baselines, or a baseline that none beats at all."""
        first, model = self.results[0], self.best_model
        if first.baseline:
            return first.label if first.score else None
        return model.label if model and self._clearly_better(model) else None

    @property
    def verdict(self) -> list[str]:
        """A headline, then the sentences that support it."""
        baseline, model, metric = self.best_baseline, self.best_model, self.yardstick.metric
        if not self.results[0].score:
            return ["Nothing wins.", "No list holds any item of the test set."]
        if model is None:
            return [f"The best baseline is {baseline.label}.", "No other model has a result."]
        difference = self.differences[model.label]
        if self.winner == model.label:
            headline = f"{model.label} beats the best baseline, {baseline.label}."
        elif self.winner is None:
            headline = f"No model clearly beats the baseline {baseline.label}."
        else:
            kind = "simple baseline" if baseline.simple else "baseline"
            headline = f"The {kind} {baseline.label} wins: no model beats it."
        doubt = "unlikely to be chance" if difference.significant else "which could be chance"
        detail = (
            f"{model.label} scores {model.score:.4f} on {metric} against {baseline.score:.4f}: "
            f"{self.gain(model)}, {doubt} (p {p_text(difference.p_value, '= ')})."
        )
        if model.score == baseline.score:
            detail = f"{model.label} only equals its {metric} of {baseline.score:.4f}."
        return [headline, detail, *self._beaten_by_simple(model)]

    def gain(self, result: Result) -> str:
        """The gain over the best baseline: as a share, unless the baseline scores 0."""
        base = self.best_baseline.score
        return f"{result.score / base - 1:+.1%}" if base else f"{result.score:+.4f}"

    def __repr__(self) -> str:
        k, results, tests = self.yardstick.k, self.results, self.differences
        leading = [r.measures.metrics[self.yardstick.metric] for r in results]
        columns: dict[str, list[Any]] = {
            "model": [r.label + " (baseline)" * r.baseline for r in results],
            self.yardstick.metric: [each.mean for each in leading],
            "95% interval": [f"{each.low:.4f}-{each.high:.4f}" for each in leading],
            "gain": [self.gain(r) if r.label in tests else "" for r in results],
            "p": [p_text(tests[r.label].p_value) if r.label in tests else "" for r in results],
            f"recall@{k}": [r.measures.metrics[f"recall@{k}"].mean for r in results],
            f"coverage@{k}": [r.measures.coverage for r in results],
            "fit": [f"{r.seconds:6.1f} s" for r in results],
        }
        return "\n".join([format_table(columns), "", *self.verdict, *self.notes])

    def to_dict(self) -> dict[str, Any]:
        return {
            "metric": self.yardstick.metric,
            "verdict": " ".join(self.verdict),
            "winner": self.winner,
            "best_baseline": self.best_baseline.label,
            "split": self.split,
            "repeats": self.yardstick.evaluator.repeats,
            "counts": asdict(self.yardstick.evaluator.counts),
            "models": {result.label: self._described(result) for result in self.results},
            "failures": self.failures,
            "notes": self.notes,
        }

    def save(self, path: PathLike, title: str = "") -> None:
        """Write the report: one HTML file that needs nothing else. `title` names the data."""
        from graphcf.selection.report import render

        with atomic_path(path) as temporary:
            temporary.write_text(render(self, title), encoding="utf-8", errors="replace")

    def _clearly_better(self, model: Result) -> bool:
        difference = self.differences[model.label]
        return difference.significant and difference.estimate.mean > 0

    def _beaten_by_simple(self, told: Result) -> list[str]:
        simple = next((result for result in self.results if result.simple), None)
        if simple is None:
            return []
        losers = [
            result.label
            for result in self.results
            if not result.baseline
            and result.score < simple.score
            and (result is not told or simple is not self.best_baseline)
        ]
        if not losers:
            return []
        return [f"The simple baseline {simple.label} scores higher than {', '.join(losers)}."]

    def _described(self, result: Result) -> dict[str, Any]:
        measures, k, test = result.measures, self.yardstick.k, self.differences.get(result.label)
        return {
            "baseline": result.baseline,
            "metrics": _plain(measures.metrics),
            f"coverage@{k}": measures.coverage,
            f"novelty@{k}": measures.novelty,
            "against_baseline": test and test.estimate._asdict() | {"p_value": test.p_value},
            **{breakdown: _plain(parts) for breakdown, parts in measures.segments.items()},
            "fit_seconds": result.seconds,
            "recipe": result.recipe,
        }


def p_text(p_value: float, equals: str = "") -> str:
    return "< 0.001" if p_value < 0.001 else f"{equals}{p_value:.3f}"


def _plain(estimates: dict[str, Estimate]) -> dict[str, dict[str, float]]:
    return {name: each._asdict() for name, each in estimates.items()}
