"""Choosing what answers one kind of request, on cases that no choice was fitted on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphcf.core.threads import in_parallel
from graphcf.ranker.features import OWN, Layout
from graphcf.ranker.network import HIDDEN_UNITS, Network, fit_network
from graphcf.ranker.ranker import CART, HISTORY, RETURNING, SIMILAR
from graphcf.training.job import Job

K = 10
DISCOUNTS = 1 / np.log2(np.arange(2, K + 2))

_FEWEST_IN_A_PERIOD, _FEWEST_FOR_HIDDEN, _PLENTY = 200, 400, 3000
_BASELINES = {
    RETURNING: {
        "popularity": ("item", "users"),
        "recent popularity": ("item", "days"),
        "the user's own items": (OWN, ""),
    },
    HISTORY: {"item cosine": ("cosine", "all"), "the last item's successors": ("next", "last")},
    CART: {"co-occurrence in baskets": ("baskets", "cart")},
    SIMILAR: {"item cosine": ("cosine", "all")},
}

# The likeliest item after any film is this week's hit, and that is not what these two ask for.
# They take the largest penalty on popularity that keeps this share of the gain over the baseline.
_GAIN_KEPT = {HISTORY: 0.7, SIMILAR: 0.2}
_PENALTIES = 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1, 1.2, 1.5


class Verdict(NamedTuple):
    """What one kind of request got. Scores are NDCG@10 on cases that it was not fitted on."""

    choice: str
    """`linear`, `hidden layer`, `blend` for no ranker, or a baseline."""
    score: float
    blend_score: float
    baseline: str
    baseline_score: float
    cases: int


class Examples(NamedTuple):
    """The cases that have a hit in some list."""

    features: np.ndarray
    present: np.ndarray
    worth: np.ndarray
    """Of each candidate, so that a list's NDCG is the discounted sum over its items."""
    blend_scores: np.ndarray
    owners: np.ndarray
    is_latest: np.ndarray
    """Whether each is of the last of the periods."""


def chosen_network(
    job: Job,
    effort: float,
    kind: str,
    layout: Layout,
    examples: Examples,
    n_cases: int,
    repeats: bool,
) -> tuple[Network | None, Verdict]:
    """A choice must beat the plainer one before it by a fair part of their difference's error."""
    judge = _Judge(examples, layout, job.seed, effort, forward=kind == RETURNING)
    width = len(layout.names)
    folds: dict[str, list[Network]] = {}
    scores = {"blend": examples.blend_scores * judge.is_judged}
    for name, (source, reading) in _BASELINES[kind].items():
        for at, feature in enumerate(layout.names):
            is_baseline = feature[0] == source and feature[1].startswith(reading)
            if is_baseline and examples.features[:500, :, at].any():
                own = judge.ndcg(networks := [Network.of_one(at, width)] * len(judge.folds))
                if not folds or own.sum() > scores[next(iter(folds))].sum():
                    folds, scores = {name: networks}, {"blend": scores["blend"], name: own}
    baseline = next(iter(folds), "")
    sizes = judge.hidden_sizes()
    trials = [(units, ~rows) for units in sizes.values() for rows in judge.folds]
    fitted = iter(in_parallel(lambda trial: judge.fitted(*trial), trials, job.backend.threads))
    for name in sizes:
        folds[name] = [next(fitted) for _ in judge.folds]
        scores[name] = judge.ndcg(folds[name])
    choice = "blend"
    for name, own in scores.items():
        if name == baseline and kind == RETURNING and not judge.is_timed:
            continue  # the blend has beaten it on these very users
        gains = np.bincount(examples.owners, own - scores[choice])
        # The error over one period's users leaves out how fashions change. Habits change less.
        errors = 2 if judge.is_forward and choice == "blend" and not repeats else 0.5
        if gains.sum() > (name in sizes) * errors * np.sqrt(np.square(gains).sum()):
            choice = name
    total, strength = scores[choice].sum(), 0.0
    if sizes and baseline and choice != baseline and kind in _GAIN_KEPT:
        least = np.interp(_GAIN_KEPT[kind], (0, 1), (scores[baseline].sum(), total))
        # The blend takes no penalty, so a network that is nearly as good stands in for it.
        best = choice if choice in sizes else max(sizes, key=lambda name: scores[name].sum())
        for larger in 0, *_PENALTIES:
            own_total = judge.ndcg([_penalized(n, layout, larger) for n in folds[best]]).sum()
            if own_total < least:
                break
            choice, strength, total = best, larger, own_total
    network = folds[choice][0] if choice == baseline else None
    if choice in sizes:
        network = _penalized(judge.fitted(sizes[choice], judge.has_hit, True), layout, strength)
    totals = total, scores["blend"].sum(), scores[baseline].sum() if baseline else 0
    score, blend, plain = (round(float(t / n_cases / judge.is_judged.mean()), 4) for t in totals)
    return network, Verdict(choice, score, blend, baseline, plain, n_cases)


class _Judge:
    """Splits the cases by user into thirds. With plenty, one third is enough to judge on.

    `forward` judges on the last period instead, where that and the earlier ones have enough cases.
    """

    def __init__(
        self, examples: Examples, layout: Layout, seed: int, effort: float, forward: bool
    ) -> None:
        # Every case after a cut in time has the same hits of that week, which hidden units would
        # learn by heart from the items' statistics.
        self.is_timed = any(name.startswith("days") for name in layout.statistics)
        self._linear_only = [
            at for at, (s, _) in enumerate(layout.names) if self.is_timed and s == "item"
        ]
        self._examples, self._seed, owners = examples, seed, examples.owners
        self._effort = effort
        self.has_hit = examples.worth.max(1) > 0
        thirds = np.random.default_rng(seed).integers(3, size=owners.max() + 1)[owners]
        self.folds = [thirds == third for third in range(1 if self.has_hit.sum() >= _PLENTY else 3)]
        in_periods = np.bincount(examples.is_latest[self.has_hit], minlength=2)
        self.is_forward = forward and in_periods.min() >= _FEWEST_IN_A_PERIOD
        if self.is_forward:
            self.folds = [examples.is_latest]
        self.is_judged = np.any(self.folds, axis=0)

    def hidden_sizes(self) -> dict[str, int]:
        """The networks that there are enough cases for."""
        if not all((self.has_hit & ~rows).any() for rows in self.folds):
            return {}
        has_enough = self.has_hit.sum() >= _FEWEST_FOR_HIDDEN
        return {"linear": 0} | ({"hidden layer": HIDDEN_UNITS} if has_enough else {})

    def fitted(self, units: int, rows: np.ndarray, is_final: bool = False) -> Network:
        (useful,) = (rows & self.has_hit).nonzero()
        return fit_network(
            *self._examples[:3],
            useful,
            units,
            self._seed,
            self._linear_only,
            self._effort,
            is_final,
        )

    def ndcg(self, networks: Sequence[Network]) -> np.ndarray:
        """Of each case, by the network of its fold, and 0 for a case in none."""
        (features, present, worth), out = self._examples[:3], np.zeros(len(self.has_hit))
        for network, rows in zip(networks, self.folds, strict=True):
            for some in np.array_split(rows.nonzero()[0], 1 + rows.sum() // 64):
                scores = np.where(present[some], network.scores(features[some]), -np.inf)
                order = np.argsort(-scores, kind="stable")[:, :K]
                out[some] = np.take_along_axis(worth[some], order, 1) @ DISCOUNTS[: order.shape[1]]
        return out


def _penalized(network: Network, layout: Layout, strength: float) -> Network:
    """Scores are log odds and counts are logs, so a strength of 1 ranks by lift."""
    counts = ("users", "days", "lately")
    is_count = np.array([s == "item" and name.startswith(counts) for s, name in layout.names], "f4")
    return network._replace(linear=network.linear - strength * is_count / is_count.sum())
