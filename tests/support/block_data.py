"""Data with one right answer, and short fits on it."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars
import scipy.sparse
from toy_models import interactions

import graphcf
from graphcf.io.synthetic import shop_log
from graphcf.models import MODELS
from graphcf.models.learned import LearnedModel

LEARNED = [name for name, model in MODELS.items() if issubclass(model, LearnedModel)]
GROUPS, USERS_IN_GROUP, ITEMS_IN_GROUP = 4, 16, 8


@cache
def blocks():
    """Training and test data. Each user has all the items of their group but one: the test."""
    train, test = {}, {}
    for user in range(GROUPS * USERS_IN_GROUP):
        group, place = divmod(user, USERS_IN_GROUP)
        items = [f"g{group}i{item}" for item in range(ITEMS_IN_GROUP)]
        test[f"u{user}"] = [items.pop(place % ITEMS_IN_GROUP)]
        train[f"u{user}"] = items
    return at_one_moment(interactions(train)), interactions(test)


@cache
def noise():
    """Training and validation data with nothing to learn, so the best step is seldom the last."""
    return from_matrix(np.random.default_rng(0).random((80, 60)) < 0.2).split()


def from_matrix(matrix):
    return at_one_moment(graphcf.read(scipy.sparse.csr_matrix(matrix)))


def at_one_moment(data):
    """With times, for the models that need them, but none that tell pairs apart."""
    return replace(data, pairs=replace(data.pairs, times=np.zeros(len(data), np.int64)))


@cache
def shop(customers=400):
    """Training and test data with names, times and repeats."""
    return graphcf.read(polars.DataFrame(shop_log(customers))).split()


def quick(name, **settings):
    """A model that fits in a few steps, for tests that do not need it to be good."""
    if name in LEARNED:
        return MODELS[name](**{"dim": 8, "epochs": 4} | settings)
    return MODELS[name](**({"budget": 5} if name == "auto" else {}))


def arrays(model):
    return model.parameters | {f"scorer {k}": v for k, v in model.scorer.to_arrays().items()}


def same(first, second):
    """Whether two trained models are equal to the last bit."""
    first, second = arrays(first), arrays(second)
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)
