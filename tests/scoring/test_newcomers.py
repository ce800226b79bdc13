"""A user whom the model lacks gets what is popular now, as far as new users say that it matters."""

import numpy as np
import polars
import pytest

import graphcf


def visitors(items_on):
    """Ten new users a day for 200 days, with two items each."""
    rng = np.random.default_rng(0)
    rows = [
        (f"{day}-{user}", item, 1.7e9 + 86_400 * day + user)
        for day in range(200)
        for user in range(10)
        for item in items_on(day, rng)
    ]
    return graphcf.read(polars.DataFrame(rows, ["user", "item", "timestamp"], orient="row"))


@pytest.mark.parametrize("model", [graphcf.Recent(), graphcf.Filter(preset="gf-cf")], ids=repr)
def test_where_hits_pass_quickly_the_latest_one_leads(model):
    def items_on(day, rng):
        return f"hit{day // 20}", "classic" if rng.random() < 0.3 else f"rare{rng.integers(300)}"

    lists = model.fit(visitors(items_on)).recommend("a stranger", 1)
    assert lists[0][1::3] == ("hit9", "popular")


def test_where_tastes_last_one_odd_day_does_not_lead():
    def items_on(day, rng):
        odd = [f"fad{day}"] * (rng.random() < 0.4)
        return [f"item{min(rng.geometric(0.08), 60)}", *odd]

    lists = graphcf.Recent().fit(visitors(items_on)).recommend("a stranger", 5)
    assert all(item.startswith("item") for item in lists["item"])
