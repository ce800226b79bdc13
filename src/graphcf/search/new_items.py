"""Giving a trained model its new items. It reads the log and the catalogue, and trains nothing."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from graphcf.backends import Backend
from graphcf.backends.blas import one_blas_thread
from graphcf.content.affinity import event_weights
from graphcf.content.new_items import NewItems
from graphcf.content.term_statistics import TermStatistics
from graphcf.core.text import counted
from graphcf.data.histories import Histories
from graphcf.data.interactions import Interactions
from graphcf.data.numbering import present
from graphcf.data.pairs import Pairs
from graphcf.data.texts import Texts
from graphcf.graph.terms import terms_of
from graphcf.ranker.ranker import RETURNING
from graphcf.recommend.recommender import Recommender
from graphcf.scoring.one_user import best_of
from graphcf.search.calibration import Validation, validated
from graphcf.training.progress import Progress

_MOST_EVENTS = 1_000_000
_PROVEN_USERS = 5  # with fewer, an item that was new is still scored as one too
_YOUNG_SHARE = 0.03  # of the events: the last ones, among which a young item has its first
_BESIDE_BASELINE = 2**-10  # of a list: a count of what is popular must stay just that
_FAVOURITES, _SAMPLED_USERS = 10, 400
_DISLIKED = 0.1  # the weight of an item whose only events are against it


def with_new_items(
    model: Recommender, backend: Backend, progress: Progress, before: Recommender | None = None
) -> Recommender:
    """`before` is the model that it is an update of."""
    data = model.data
    size, degrees = len(data.all_items), model.pipeline.degrees
    if data.catalog is None or (
        size == len(degrees) and not (before and before.pipeline.new_items)
    ):
        return model
    was_new, is_arrival = _from_earlier(data, before)
    is_young = was_new[: len(degrees)]
    if model.pipeline.ranker and data.pairs.times is not None:
        is_young = is_young | _is_recent(data)
    is_young = is_young & (degrees < _PROVEN_USERS)
    items = np.append(is_young.nonzero()[0], np.arange(len(degrees), size)).astype(np.int32)
    if not len(items):
        return model
    terms, histories = terms_of(data.catalog, size, texts=True), _sampled(data.histories)
    ndcg = model.recipe.get("requests", {}).get(RETURNING, {}).get("score")
    with one_blas_thread():
        learned = validated(backend, data, histories, terms, model.repeats, ndcg)
        statistics = TermStatistics(backend, histories, terms)
        priors = np.exp(learned.prior_power * statistics.log_priors()[items])
    is_arrival, calibration = is_arrival[items], learned.calibration
    chances = _chances_of_sale(data, items, is_arrival, learned)
    priors *= chances ** (1 / calibration.power)
    if not (model.scorer.follows_taste or model.pipeline.ranker):
        calibration = calibration._replace(max_share=_BESIDE_BASELINE)
    labels = Texts.of(terms.labels)
    new_items = NewItems(
        items=items,
        priors=priors.clip(1e-20).astype(np.float32),
        is_arrival=is_arrival,
        terms=terms.matrix,
        profiles=statistics.profiles(),
        term_weights=(statistics.term_weights * learned.field_weights[terms.fields]).astype("f4"),
        term_fields=terms.fields,
        field_weights=learned.field_weights.astype(np.float32),
        labels=labels.text,
        label_offsets=np.append(0, labels.ends),
        popularity=(np.log1p(degrees) / np.log1p(degrees.max())).astype(np.float32),
        calibration=calibration,
    )
    if idle := size - len(degrees):
        how = "first seen late in the log" if learned.is_by_time else "hidden from the log"
        progress.say(
            f"The catalogue has {counted(idle, 'item')} without events, ranked by content. Their "
            f"place in lists was learned on {counted(learned.n_items, 'item')} {how}."
        )
    new_items = _with_equal_favourites(new_items, chances, backend, histories)
    return Recommender(replace(model.pipeline, new_items=new_items), model.parameters, model.recipe)


def _with_equal_favourites(
    new: NewItems, chances: np.ndarray, backend: Backend, histories: Histories
) -> NewItems:
    """Content cannot tell which of the likeliest few will be the hit, so they share their demand.

    Otherwise one untried item may go to most lists. Only items with the same chance of being on
    sale share, or dead stock would gain.
    """
    scorer, power, priors = new.shortlist, new.calibration.power, new.priors.copy()
    rows = np.sort(np.random.default_rng(0).permutation(len(histories.sizes))[:_SAMPLED_USERS])
    nothing = Pairs.from_keys(np.zeros(0, np.int64), len(rows), 0)
    events = event_weights(histories.take(rows))
    scores = scorer.scores(backend, events, scorer.priors, nothing, None)[0]
    demand = np.power(scores, power, dtype=np.float64).mean(1) + 1e-300
    places = new.items.searchsorted(scorer.items)
    for chance in np.unique(chances[places]):
        (group,) = (chances[places] == chance).nonzero()
        best = group[best_of(demand[group], min(_FAVOURITES, 1 + len(group) // _FAVOURITES))]
        priors[places[best]] *= (demand[best].mean() / demand[best]) ** (1 / power)
    return replace(new, priors=priors)


def _chances_of_sale(
    data: Interactions, items: np.ndarray, is_arrival: np.ndarray, learned: Validation
) -> np.ndarray:
    """How likely each item is to be on sale, and not dead stock."""
    is_idle = items >= len(data.items)
    # Many arrivals share the demand that the validation's few had.
    arrivals = min(1, (learned.n_items + 1) / max(int(is_arrival.sum()), 1))
    chances = np.where(is_idle, learned.for_sale, 1)
    chances[is_arrival] = max(arrivals, learned.for_sale)
    if data.log is not None and data.log.avoided is not None:
        has_events = present(data.log.items, len(data.all_items))[items]
        chances[is_idle & ~is_arrival & has_events] *= _DISLIKED
    return chances


def _from_earlier(data: Interactions, before: Recommender | None) -> tuple[np.ndarray, np.ndarray]:
    """For each item: whether it was new to the earlier model, and whether an update brought it."""
    if before is None:
        return (none := np.zeros(len(data.all_items), bool)), none
    # The last place takes the items that it lacked.
    was_new, arrived = np.zeros((2, len(before.data.all_items) + 1), bool)
    was_new[len(before.data.items) :] = True
    # A model's first catalogue brings its dead stock too.
    catalog = before.data.catalog
    arrived[-1] = catalog is not None and (catalog.is_descriptive or was_new[:-1].any())
    if old := before.pipeline.new_items:
        was_new[old.items], arrived[old.items] = True, old.is_arrival
    places = before.data.all_items.translate(data.all_items)
    return was_new[places], arrived[places]


def _is_recent(data: Interactions) -> np.ndarray:
    pairs = data.pairs
    assert pairs.times is not None
    early = pairs.times <= np.quantile(pairs.times, 1 - _YOUNG_SHARE)
    return ~present(pairs.indices[early], pairs.n_items)


def _sampled(histories: Histories) -> Histories:
    step = 1 + len(histories.items) // _MOST_EVENTS
    return histories if step == 1 else histories.take(np.arange(0, len(histories.sizes), step))
