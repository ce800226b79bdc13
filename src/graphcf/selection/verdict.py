"""What a comparison's figures mean, in sentences: for the terminal, and for a product owner."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from graphcf.core.text import counted
from graphcf.selection.measuring import HITS, METRICS, Result
from graphcf.selection.requests import NEWCOMER, TITLES
from graphcf.selection.segments import ACTIVITY, NEW, POPULARITY, REPETITION
from graphcf.selection.statistics import Difference, corrected, run_means

if TYPE_CHECKING:
    from graphcf.selection.results import Comparison

_FEW_USERS = 100
_NOTABLE_SHARE = 0.1


class Summary(NamedTuple):
    """The first screen of the report."""

    advice: str
    reason: str
    certainty: list[str]
    weaknesses: list[str]


def p_text(p_value: float, equals: str = "") -> str:
    return "< 0.001" if p_value < 0.001 else f"{equals}{p_value:.3f}"


def finding(test: Difference) -> str:
    return ("No clear difference", "Better", "Worse")[test.sign]


def findings(comparison: Comparison) -> list[str]:
    reference, model = comparison.reference, comparison.best_model
    if not comparison.score(comparison.results[0]):
        return ["Nothing wins.", "No list holds any item of the test set."]
    if model is None:
        return [f"The best baseline is {reference.label}.", "No other model has a result."]
    test, score = comparison.differences[model.label], comparison.score(model)
    is_best = reference is comparison.best_baseline and not comparison.against
    named = f"the baseline {reference.label}" if reference.baseline else reference.label
    title = f"The {reference.role} {reference.label}" if reference.baseline else reference.label
    headline = (
        f"No model clearly beats {named}.",
        f"{model.label} beats {f'the best baseline, {reference.label}' if is_best else named}.",
        f"{title} wins: no model beats it.",
    )[test.sign]
    doubt = "unlikely to be chance" if test.sign else "which could be chance"
    detail = (
        f"{model.label} scores {score:.4f} on {comparison.metric} against {test.base:.4f}: "
        f"{test.gain()}, {doubt} (p {p_text(test.p_value, '= ')})."
    )
    if score == test.base:
        detail = f"{model.label} only equals its {comparison.metric} of {test.base:.4f}."
    return [headline, detail, *_rule_costs(comparison), *_beaten_by_simple(comparison, model)]


def cautions(comparison: Comparison) -> list[str]:
    counts, cuts, found = comparison.counts, comparison.split.cuts, []
    is_one_period = len(cuts) == 1 and cuts[0] is not None
    if counts.scored_users < _FEW_USERS:
        found.append(
            f"The test set scores only {counts.scored_users} of the users, "
            "so intervals and p-values are rough."
            + " --folds tests on more of the log."
            * is_one_period
        )
    if (share := counts.seen_pairs / (counts.seen_pairs + counts.scored_pairs)) >= _NOTABLE_SHARE:
        found.append(
            f"{share:.0%} of the test pairs with a known user and item are repeats, and are left "
            "out. To recommend and score those too, add --repeats."
        )
    for label, faults in comparison.list_counts.items():
        if phrases := faults.phrases():
            found.append(f"In the lists {label}, {'; '.join(phrases)}.")
    return found


def summary(comparison: Comparison) -> Summary:
    model, other = comparison.best_model, comparison.reference
    if model is None or not comparison.score(comparison.results[0]):
        return Summary("There is nothing to decide.", " ".join(findings(comparison)), [], [])
    test, k = comparison.differences[model.label], comparison.last_fold.k
    advice = "Not proven: do not ship {} on this evidence.", "Ship {}.", "Do not ship {}."
    rates = (each.estimates[METRICS, f"hit_rate@{k}"].mean for each in (model, other))
    reason = (
        f"Its lists score {_in_words(test)} those of {other.label}"
        f"{f' ({other.about})' if other.baseline else ''}"
        f"{', but that could be luck' if test.estimate.mean and not test.sign else ''}. "
        f"For {next(rates):.0%} of returning users, its top {k} held something that they went on "
        f"to take, against {next(rates):.0%} with {other.label}."
    )
    costs = _rule_costs(comparison, model.without_rules or model.label)
    reason = " ".join([reason, *_other_baselines(comparison, model), *costs])
    weaknesses = [*_weak_users(comparison, model), *_weak_lists(comparison, model)]
    return Summary(
        advice[test.sign].format(model.label), reason, [*_certainty(comparison, model)], weaknesses
    )


def _in_words(test: Difference) -> str:
    """Such as "12% higher than"."""
    if not (gap := test.estimate.mean):
        return "the same as"
    share = abs(gap) / test.base if test.base else None
    size = "" if share is None else f"{share:.0%} " if share >= 0.01 else "slightly "
    return f"{size}{'higher' if gap > 0 else 'lower'} than"


def _other_baselines(comparison: Comparison, model: Result) -> Iterator[str]:
    best, score = comparison.best_baseline, comparison.score(model)
    simple = next((each for each in comparison.results if each.role == "simple baseline"), best)
    if best not in (comparison.reference, model) and comparison.score(best) > score:
        yield f"The baseline {best.label} ({best.about}) scores higher than {model.label}."
    elif simple not in (comparison.reference, model):
        gain = _in_words(comparison.paired(model, comparison.key, simple))
        yield f"It scores {gain} the best simple list, {simple.about}."


def _certainty(comparison: Comparison, model: Result) -> Iterator[str]:
    test, counts = comparison.differences[model.label], comparison.counts
    p_value, other = test.p_value, comparison.reference
    one_in = float(f"{1 / max(p_value, 0.001):.2g}")
    odds = "less than once in 1,000" if p_value < 0.001 else f"about once in {one_in:,.0f}"
    yield (
        f"{'Very sure' if p_value < 0.01 else 'Fairly sure' if test.sign else 'Not sure'}: equally "
        f"good lists would differ this much {f'{odds} tests' if p_value < 0.5 else 'often'}. The "
        f"true difference is probably between {test.gain(test.estimate.low)} and "
        f"{test.gain(test.estimate.high)}."
    )
    folds, seeds = len(comparison.fold_counts), len(comparison.seeds)
    ours, theirs = (run_means(each.samples[comparison.key]) for each in (model, other))
    lead = f" It was ahead in {(ours.mean(1) > theirs.mean(1)).sum()} of the {folds} periods."
    users = f"{counts.scored_users // folds:,} returning users{' a period' * (folds > 1)}"
    yield (
        f"That rests on {users}, {counted(folds, 'test period' if folds > 1 else 'test set')} "
        f"and {counted(seeds, 'training run')}{' in each' * (folds > 1)}.{lead * (folds > 1)}"
    )
    faults = comparison.list_counts.get(other.label)
    if faults and (share := faults.missing_users / faults.scored_users) >= _NOTABLE_SHARE:
        yield f"{other.label} has no list for {share:.0%} of them, which lowers its score."
    yield "It is measured on past behaviour. Only a live test shows what lists change."


def _weak_users(comparison: Comparison, model: Result) -> Iterator[str]:
    other, counts, groups = comparison.reference, comparison.counts, comparison.last_fold.groups
    requests = {
        kind.name: test
        for kind in comparison.kinds
        for each, test in kind.models
        if each.label == (model.without_rules or model.label)
    }
    baselines = {kind.name: kind.baseline.label for kind in comparison.kinds}
    if counts.unknown_users:
        share = f"{counts.unknown_users:,} of the {counts.test_users:,} test users"
        if len(comparison.fold_counts) > 1:  # the counts have a user once for each period
            share = f"{counts.unknown_users / counts.test_users:.0%} of a period's users"
        line = f"{share} were new, and are not in the figures above."
        if test := requests.get(NEWCOMER):
            gain = f"scores {_in_words(test)}" if test.sign else "does not clearly differ from"
            line += f" All get one list, which {gain} {baselines[NEWCOMER]}."
        yield line
    names = {g.label: f"{g.name} ({g.label})" for g in groups[ACTIVITY]}
    if len(hits := model.section(HITS)) > 1:
        label = min(hits, key=lambda label: hits[label].mean)
        missed = (1 - each.estimates[HITS, label].mean for each in (model, other))
        size = sum(len(each.users) for each in model.samples[HITS, label].values())
        yield (
            f"{names[label]} fare worst: {next(missed):.0%} get a list with nothing that they "
            f"took, against {next(missed):.0%} with {other.label}."
            + f" The test has only {size} of them."
            * (size < _FEW_USERS)
        )
    keys = {names[label].lower(): (ACTIVITY, label) for label in hits}
    keys |= {g.name.lower(): (POPULARITY, g.label) for g in groups[POPULARITY]}
    keys["items that are new to the user"] = REPETITION, NEW
    tests = corrected(
        {n: comparison.paired(model, k) for n, k in keys.items() if k in model.samples}
    )
    if worse := [f"{name} ({test.gain()})" for name, test in tests.items() if test.sign < 0]:
        yield f"It is clearly worse than {other.label} for {', '.join(worse)}."
    for kind, test in requests.items():
        if test.sign < 0 and kind != NEWCOMER:
            yield f"{TITLES[kind]}: clearly worse than {baselines[kind]} ({test.gain()})."


def _weak_lists(comparison: Comparison, model: Result) -> Iterator[str]:
    groups, found = comparison.last_fold.groups[POPULARITY][1:], model.section(POPULARITY)
    if len(shares := [found[g.label].mean for g in groups if g.label in found]) == len(groups) > 1:
        yield (
            f"It finds {shares[0]:.1%} of the rare items that users took, and {shares[-1]:.1%} of "
            "the top ones."
        )
    if comparison.last_fold.evaluator.repeats:
        yield f"{model.mean('seen_share'):.0%} of a list is items that the user already had."


def _rule_costs(comparison: Comparison, only: str | None = None) -> Iterator[str]:
    for label, test in comparison.rule_costs.items():
        if only not in (None, label):
            continue
        ends = f"{test.gain(test.estimate.low)} to {test.gain(test.estimate.high)}"
        yield f"The rules change the score of {label} by {test.gain()} ({ends})."


def _beaten_by_simple(comparison: Comparison, told: Result) -> Iterator[str]:
    simple = next((each for each in comparison.results if each.role == "simple baseline"), None)
    losers = [
        result.label
        for result in comparison.results
        if simple
        and not result.baseline
        and comparison.score(result) < comparison.score(simple)
        and (result is not told or simple is not comparison.reference)
    ]
    if simple and losers:
        yield f"The simple baseline {simple.label} scores higher than {', '.join(losers)}."
