"""A column of embeddings gives the same vectors however it was saved."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import graphcf
from graphcf.core.errors import DataError

LOG = pd.DataFrame({"user": ["a", "a", "b"], "item": ["10", "2", "2"]})
IDS = ["10", "2", "new", "bare"]
VECTORS = np.random.default_rng(0).normal(size=(3, 9)) * [1e-6, *[1] * 8]
LISTS = [*VECTORS.tolist(), None]


def frame(cells, title="embedding"):
    return pd.DataFrame({"item": IDS, title: cells, "name": list("wxyz")})


def texts(spelled):
    return frame([*map(spelled, VECTORS), ""])


def saved(path, write):
    write(path)
    return path


SOURCES = {
    "arrays": lambda _: frame([*VECTORS, None]),
    "unnamed": lambda _: frame(LISTS, "clip"),
    "polars": lambda _: pl.DataFrame(
        {"item": IDS, "v": pl.Series(LISTS, dtype=pl.Array(pl.Float32, 9))}
    ),
    "parquet": lambda at: saved(at / "c.parquet", frame(LISTS).to_parquet),
    "json lines": lambda at: saved(
        at / "c.jsonl", lambda path: frame(LISTS).to_json(path, orient="records", lines=True)
    ),
    "csv": lambda at: saved(at / "c.csv", lambda path: frame(LISTS).to_csv(path, index=False)),
    "numpy's print": lambda at: saved(
        at / "c.csv", lambda path: texts(str).to_csv(path, index=False)
    ),
    "postgres": lambda _: texts(lambda v: "{" + json.dumps(v.tolist())[1:-1] + "}"),
    "spaces": lambda _: texts(lambda v: " ".join(map(str, v))),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_spelling_gives_the_same_unit_vectors(tmp_path, source):
    data = graphcf.read(LOG, catalog=SOURCES[source](tmp_path))
    (table,) = data.catalog.embeddings.values()
    expected = np.vstack([VECTORS / np.linalg.norm(VECTORS, axis=1)[:, None], np.zeros(9)])
    np.testing.assert_allclose(table[data.all_items.encode(IDS)], expected, atol=1e-3)
    assert data.catalog.attributes == []


@pytest.mark.parametrize(
    ("title", "cell"),
    [("sizes", [38.5, 39.0]), ("categories", list(range(9))), ("vector", "yes"), ("embed", "1")],
)
def test_other_columns_stay_attributes(title, cell):
    catalog = graphcf.read(LOG, catalog=frame([cell] * 4, title)).catalog
    assert catalog.attributes == [title] and not catalog.embeddings


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["[0.1, 0.2]", "[1, 2]", "[1, 2, 3]", ""], "'new' has 3 numbers .* one length"),
        ([str(np.arange(2000.0) + 0.5)] * 4, "cut short"),
    ],
)
def test_broken_embeddings_are_refused(cells, message):
    with pytest.raises(DataError, match=message):
        graphcf.read(LOG, catalog=frame(cells))


def test_a_vector_with_a_gap_counts_as_none():
    data = graphcf.read(LOG, catalog=frame([[3, 4.0], [1, None], [np.inf, 1], [0, 0]]))
    table = data.catalog.embeddings["embedding"][data.all_items.encode(IDS)]
    np.testing.assert_allclose(table, [[0.6, 0.8], [0, 0], [0, 0], [0, 0]], atol=1e-3)


def test_a_later_catalogue_replaces_the_vectors_that_it_lists(tmp_path):
    graphcf.Popular().fit(graphcf.read(LOG, catalog=frame(LISTS))).save(tmp_path / "model")
    later = frame([np.eye(9)[0]] * 4)[1:2]
    data = graphcf.update(graphcf.load(tmp_path / "model"), catalog=later).data
    table = data.catalog.embeddings["embedding"][data.all_items.encode(IDS)]
    assert table[1].tolist() == np.eye(9)[0].tolist() and table.any(1).tolist() == [1, 1, 1, 0]
