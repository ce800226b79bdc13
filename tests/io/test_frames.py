import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import pairs_of

from graphcf import read
from graphcf.core.errors import DataError

LOG = {"user": ["a", "b"], "item": ["x", "y"]}
PAIRS = {("a", "x"), ("b", "y")}
HALVES = np.array([1, 2], np.float16)


@pytest.mark.parametrize("odd", ["007", "C77", uuid.UUID(int=7)])
@pytest.mark.parametrize("kind", [object, "category"])
def test_every_row_decides_the_type_of_an_object_column(odd, kind):
    items = np.arange(50_000).astype(object)
    items[31_337] = odd
    data = read(pd.DataFrame({"user": np.arange(50_000), "item": pd.Series(items, dtype=kind)}))
    assert {item for _, item in pairs_of(data)} == set(map(str, items))


@pytest.mark.parametrize("big", [2**53 + 1, 2**64 - 1])
def test_an_object_column_of_integers_keeps_them_exact(big):
    items = pd.Series([big, None, 5], dtype=object)
    assert pairs_of(read(pd.DataFrame({"user": [1, 2, 3], "item": items}))) == {(1, big), (3, 5)}


@pytest.mark.parametrize(
    ("library", "column"),
    [
        (pd.DataFrame, pd.cut([1, 2], 2)),
        (pd.DataFrame, pd.interval_range(0, 2)),
        (pd.DataFrame, pd.arrays.SparseArray([0, 1])),
        (pd.DataFrame, [None, None]),
        (pd.DataFrame, pd.Categorical([None, None])),
        (pd.DataFrame, HALVES),
        (pd.DataFrame, np.array([1, 2], ">i4")),
        (pd.DataFrame, [1j, 2j]),
        (pd.DataFrame, pd.array(HALVES, dtype=pd.ArrowDtype(pa.float16()))),
        (pd.DataFrame, [{"a": 1}, {"b": [2]}]),
        (pa.table, HALVES),
        (pa.table, pa.array([HALVES, HALVES], pa.list_(pa.float16()))),
        (pa.table, pa.array([1, 2], pa.decimal256(50, 0))),
        (pl.DataFrame, [None, None]),
        (pl.DataFrame, [[], []]),
        (pl.DataFrame, pl.Series([1.0, 2.0]).cast(pl.Float16)),
        (pl.DataFrame, pl.Series([1, 2], dtype=pl.Int128)),
    ],
)
def test_an_unused_column_may_have_any_type(library, column):
    assert pairs_of(read(library(LOG | {"other": column}))) == PAIRS


def test_a_period_is_a_time_and_the_frame_is_left_alone():
    frame = pd.DataFrame(LOG | {"date": pd.period_range("2024-01", periods=2, freq="M")}, [7, 7])
    before = frame.copy()
    assert read(frame).pairs.times.max() == np.datetime64("2024-02-01", "us").astype(int)
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(("kind", "limit"), [(np.float32, 2**24), (np.float64, 2**53)])
def test_floats_that_may_have_merged_are_refused_as_ids(library, kind, limit):
    large = np.array([limit, limit + 1], kind)
    with pytest.raises(DataError, match=r"'item' holds ids of .* as floats"):
        read(library(LOG | {"item": large}))
    assert pairs_of(read(library(LOG | {"size": large}))) == PAIRS
    assert len(read(library(LOG | {"item": np.array([2**24 - 1, 2**24 - 2], kind)})).items) == 2


@pytest.mark.parametrize(
    "build",
    [
        lambda ids: pd.DataFrame(LOG | {"user": ids}),
        lambda ids: pl.DataFrame(LOG | {"user": pl.Series(ids, dtype=pl.Object)}),
        lambda ids: pa.table(LOG | {"user": pa.array([one.bytes for one in ids], pa.uuid())}),
    ],
)
def test_uuids_are_read_as_their_text(build):
    ids = [uuid.UUID(int=n) for n in (1, 2**127)]
    assert pairs_of(read(build(ids))) == {(str(ids[0]), "x"), (str(ids[1]), "y")}


def test_categories_of_floats_that_may_have_merged_are_refused():
    items = pd.Categorical(np.array([2**24, 2**24 + 1], np.float32))
    with pytest.raises(DataError, match="may have merged"):
        read(pd.DataFrame({"user": [1, 2], "item": items}))
