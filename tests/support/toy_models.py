"""Small recommenders with chosen scores, for tests of what comes after training."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from graphcf import Interactions, Recommender
from graphcf.data.catalog import Catalog
from graphcf.data.events import Events
from graphcf.data.ids import IdMap
from graphcf.scoring import Vectors


def interactions(histories, names=None):
    """From {user: items}. `names` maps item ids to names."""
    pairs = [(user, item) for user, items in histories.items() for item in items]
    (users, user_of), (items, item_of) = (
        IdMap.factorize(ids if isinstance(ids[0], str) else np.array(ids))
        for ids in zip(*pairs, strict=True)
    )
    data = Interactions.from_events(users, items, Events(user_of, item_of))
    if names is None:
        return data
    return replace(data, catalog=Catalog.from_columns([names[item] for item in all_ids(items)]))


def all_ids(ids):
    return ids.decode(np.arange(len(ids)))


def with_vectors(data, users, items):
    scorer = Vectors(users, items)
    parameters = {"users": scorer.user_vectors, "items": scorer.item_vectors}
    return Recommender.from_training(data, scorer, parameters, {"model": "toy", "seed": 0})


def ranking_in_order(histories, order, names=None):
    """A model that ranks the items in `order` for everyone, and scores the others 0."""
    data = interactions(histories, names)
    scores = np.zeros((len(data.items), 1))
    scores[data.items.encode(list(order)), 0] = np.arange(len(order), 0, -1)
    return with_vectors(data, np.ones((len(data.users), 1)), scores)


def with_random_vectors(data, width=4, seed=0):
    """Small whole numbers: every score is exact, and many tie."""
    rng = np.random.default_rng(seed)
    users, items = (rng.integers(-2, 3, (len(ids), width)) for ids in (data.users, data.items))
    return with_vectors(data, users, items)


def item_sets(n_items=14, min_size=0):
    return st.sets(st.integers(0, n_items - 1).map("i{}".format), min_size=min_size)


def random_histories(n_users=8, n_items=12):
    users = st.integers(0, n_users - 1).map("u{}".format)
    return st.dictionaries(users, item_sets(n_items, min_size=1), min_size=1)
