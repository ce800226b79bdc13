"""Fitting the ranker: a network for each kind of request, where it beats what would be served."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphcf.backends import Backend
from graphcf.core.tensorfile import join_groups, pick_group
from graphcf.core.threads import in_parallel
from graphcf.data.interactions import Interactions
from graphcf.evaluation.metrics import ideal_gain
from graphcf.graph.edge_weights import span_in_days
from graphcf.ranker.building import Graphs, layout_for
from graphcf.ranker.features import ATTRIBUTES, Features, Layout
from graphcf.ranker.network import Network
from graphcf.ranker.ranker import CART, DEPTH, FRESH, HISTORY, RETURNING, SIMILAR, Ranker
from graphcf.scoring import Signal
from graphcf.scoring.users import Limits
from graphcf.search.cases import CaseMaker, Cases
from graphcf.search.holdout import HeldOut
from graphcf.search.sequence import UPDATE_SHARE, sequence_cost, trained_sequence
from graphcf.search.verdicts import DISCOUNTS, Examples, K, Verdict, chosen_network
from graphcf.training.job import Job
from graphcf.training.warm_start import stored_recipe

_CASES = {RETURNING: 20_000, HISTORY: 5000, CART: 4000, SIMILAR: 2000}
_EFFORTS = 1.0, 0.5, 0.25, 0.1
_MOST_CUTS, _FEWEST_HITS = 3, 40
_CASE_COST, _EVENT_COST = 4e5, 3000.0
_FITTING_COST, _MOST_FITTED = 5e5, 8000  # of the networks for a case, and for at most so many
_TITLES = {RETURNING: "Known users", HISTORY: "Histories", CART: "Carts", SIMILAR: "Similar items"}


class Plan(NamedTuple):
    layout: Layout
    effort: float
    """The share of the usual number of cases."""
    lists: float
    """About how many that takes from the blend."""
    cuts: int
    cost: float


def says_more(data: Interactions) -> bool:
    """Whether a log has more to learn from than its pairs."""
    return (
        data.is_ordered
        or len(data.type_names) > 1
        or bool(data.catalog and data.catalog.is_descriptive)
    )


def planned(
    data: Interactions, most_cost: float, blend_cost: float, scoring_cost: float
) -> Plan | None:
    """The most that `most_cost` buys. The others are of fitting the blend, and of one list."""
    n_events = len(data) if data.log is None else len(data.log)
    fixed = 2 * _EVENT_COST * min(n_events, 3e6 + n_events / 8)
    cases = sum(
        min(count, len(data.users) if kind == RETURNING else n_events / 10)
        for kind, count in _CASES.items()
    )
    learned = 2 * sequence_cost(n_events, len(data.items)) * data.is_ordered
    asking = cases * (_CASE_COST + 2 * scoring_cost)
    fitting = min(cases, _MOST_FITTED) * _FITTING_COST
    for sequence in True, False:
        for effort in _EFFORTS[: 2 if sequence else None]:
            if (cost := fixed + sequence * learned + effort * (asking + fitting)) <= most_cost:
                each = blend_cost + (fixed + sequence * learned * UPDATE_SHARE) / 2
                most = _MOST_CUTS if effort == 1 and span_in_days(data) else 1
                more = int(min((most_cost - cost) // each, most - 1))
                layout = layout_for(data, sequence)
                return Plan(layout, effort, 2 * effort * cases, 1 + more, cost + more * each)
    return None


def described(layout: Layout, verdicts: Mapping[str, Verdict]) -> Iterator[str]:
    """What the ranker uses, and what that gained for each kind of request."""
    readings = " ".join(layout.readings)
    used = {
        "which items go together": True,
        "the order of events": "next" in layout.graphs,
        "what is in demand lately": "days" in readings,
        "types of event": "type " in readings,
        "baskets": "baskets" in layout.graphs,
        "the catalogue's attributes": ATTRIBUTES in layout.graphs,
    }
    yield f"The ranker learned from {', '.join(name for name, is_used in used.items() if is_used)}."
    for kind, verdict in verdicts.items():
        rivals = {
            "without it": verdict.blend_score,
            f"by {verdict.baseline}": verdict.baseline_score,
        }
        gains = [
            f"{verdict.score / score - 1:.0%} better than {name}"
            for name, score in rivals.items()
            if 0 < score <= verdict.score
        ]
        if verdict.score < verdict.blend_score:
            gains.append("it gives up some accuracy to be less led by popularity")
        outcome = f"{', and '.join(gains) or 'it is used'} (ndcg@{K} {verdict.score:.3f})"
        if verdict.choice == "blend":
            outcome = "it gained nothing, so it is not used"
        elif verdict.choice == verdict.baseline:
            outcome = f"nothing beat {verdict.baseline}, so that is used"
        yield f"  {_TITLES[kind]}: {outcome}."


def built_features(
    job: Job, layout: Layout, label: str, start: Mapping[str, np.ndarray] | None = None
) -> tuple[Features, dict[str, np.ndarray]]:
    """For `job.train`, with the parameters of the sequence model if there is one."""
    graphs, sequence, parameters = Graphs(job.backend, job.train), None, dict[str, np.ndarray]()
    if layout.sequence:
        sequence, parameters = trained_sequence(job, graphs, label, start)
    return graphs.features(layout, sequence), join_groups({"sequence": parameters})


def refreshed_features(
    job: Job,
    layout: Layout,
    old: Interactions,
    parameters: Mapping[str, np.ndarray],
    label: str = "updating the sequence model",
) -> tuple[Features, dict[str, np.ndarray]]:
    """`built_features` for an update, from the `parameters` that the `old` log gave."""
    start = None
    if layout.sequence:
        with stored_recipe():
            start, places = pick_group(parameters, "sequence"), old.items.translate(job.train.items)
            start["items"] = np.where(
                places[:, None] < 0, np.float32(np.nan), start["items"][places]
            )
            start["mixing"] = start["mixing"].reshape((start["items"].shape[1],) * 2)
    return built_features(job, layout, label, start)


def fitted_networks(
    job: Job, plan: Plan, cuts: Sequence[HeldOut], blend_of: Callable[[HeldOut], Signal]
) -> tuple[dict[str, Network], dict[str, Verdict]]:
    """Signals are fitted to the data before each cut, and the networks to the cases after it."""
    layout, repeats = plan.layout, cuts[0].evaluator.repeats
    examples: dict[str, list[tuple[np.ndarray, ...]]] = {}
    counts = dict.fromkeys(_CASES, 0)
    for number, cut in enumerate(cuts, 1):
        maker, blend = CaseMaker(cut.train, cut.test, repeats, job.seed), blend_of(cut)
        label = f"trying the sequence model, cut {number}"
        own = job._replace(train=cut.train)
        if number == 1:
            features, learned = built_features(own, layout, label)
        else:
            features, learned = refreshed_features(
                own, layout, cuts[number - 2].train, learned, label
            )
        ranker = Ranker(features, {}, blend)
        makers = {RETURNING: maker.returning, HISTORY: maker.histories, SIMILAR: maker.similar}
        makers |= {CART: maker.carts} if "baskets" in layout.graphs else {}
        for kind, make in makers.items():
            cases = make(max(int(plan.effort * _CASES[kind] / len(cuts)), 500))
            counts[kind] += len(cases.users)
            found = _examples(job.backend, ranker, blend, kind, cases, repeats)
            examples.setdefault(kind, []).extend(
                (*each, np.full(len(each[0]), number == len(cuts))) for each in found
            )
    networks, verdicts = dict[str, Network](), dict[str, Verdict]()
    for kind in list(examples):
        if not (blocks := examples.pop(kind)):
            continue
        pooled = Examples(*map(np.concatenate, zip(*blocks, strict=True)))
        blocks.clear()
        if np.count_nonzero(pooled.worth.any(1)) >= _FEWEST_HITS:
            network, verdicts[kind] = chosen_network(
                job, plan.effort, kind, layout, pooled, counts[kind], repeats
            )
            networks |= {kind: network} if network else {}
    # Only after a cut in time are there cases of a known user's fresh events.
    if (like := HISTORY if maker.timed else RETURNING) in networks:
        networks[FRESH] = networks[like]
    return networks, verdicts


def _examples(
    backend: Backend, ranker: Ranker, blend: Signal, kind: str, cases: Cases, repeats: bool
) -> list[tuple[np.ndarray, ...]]:
    """`Examples` without their period, in blocks."""
    users, truth = cases.users, cases.truth
    if not len(users):
        return []
    rows, excluded = np.arange(len(users))[:, None], users.excluded(repeats)
    ideal = ideal_gain(np.diff(truth.indptr), K)[:, None].astype(np.float32)
    top, scores = ranker.sources[kind].top_k(backend, users, Limits(DEPTH, excluded))
    plain = top[:, :K]
    if not ranker.keeps_first_stage(kind):
        plain = blend.top_k(backend, users, Limits(K, excluded))[0]
    worth, plain_worth = (
        ((truth.find(rows, each) >= 0) & (each >= 0)) / ideal for each in (top, plain)
    )
    (kept,) = (worth.sum(1) + plain_worth.sum(1)).nonzero()
    blend_scores = plain_worth @ DISCOUNTS[: plain.shape[1]]

    def block(some: np.ndarray) -> tuple[np.ndarray, ...]:
        features = ranker.features_of(kind, users[some].histories, (top[some], scores[some]))
        return features, top[some] >= 0, worth[some], blend_scores[some], cases.owners[some]

    return in_parallel(block, np.array_split(kept, 1 + len(kept) // 128), backend.threads)
