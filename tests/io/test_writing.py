import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from logs import pairs_of

from graphcf import read
from graphcf.core.errors import ConfigError
from graphcf.io.writing import write_rows

CHUNK = {
    "user": [7, 8],
    "item": ["007", 'a "b",\né'],
    "rank": np.array([1, 2], dtype=np.int32),
    "score": np.array([0.5, -2], dtype=np.float32),
}
EMPTY = {name: column[:0] for name, column in CHUNK.items()}
READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"item": str}),
    "tsv.gz": lambda path: pd.read_csv(path, sep="\t", dtype={"item": str}),
    "jsonl": lambda path: pd.DataFrame(map(json.loads, path.read_bytes().splitlines())),
    "parquet": pd.read_parquet,
}


@pytest.mark.parametrize("suffix", READERS)
def test_chunks_are_written_in_order(suffix, tmp_path):
    path = tmp_path / f"it's.{suffix}"
    write_rows([EMPTY, CHUNK, EMPTY, CHUNK], path)
    assert READERS[suffix](path).to_dict("list") == {k: list(v) * 2 for k, v in CHUNK.items()}


@pytest.mark.parametrize("suffix", READERS)
def test_a_failed_write_leaves_the_old_file(suffix, tmp_path):
    def interrupted():
        yield CHUNK
        raise KeyboardInterrupt

    path = tmp_path / f"lists.{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_rows(interrupted(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_floats_with_gaps_stay_numbers(tmp_path):
    chunk = {"step": [1, 2, 3], "some": [None, 0.5, None], "none": [None] * 3}
    for suffix in ("jsonl", "csv", "parquet"):
        write_rows([chunk], tmp_path / f"curve.{suffix}")
    rows = [json.loads(line) for line in (tmp_path / "curve.jsonl").read_text().splitlines()]
    assert {name: [row[name] for row in rows] for name in chunk} == chunk
    assert (tmp_path / "curve.csv").read_text() == "step,some,none\n1,,\n2,0.5,\n3,,\n"
    assert list(pd.read_parquet(tmp_path / "curve.parquet").dtypes) == [int, float, float]


def test_no_rows_still_give_a_header(capsys):
    write_rows([EMPTY], None)
    assert capsys.readouterr().out == "user,item,rank,score\n"


def test_formulas_are_escaped_unless_raw(capsys):
    texts = ["=1+1", "@x", "-1+1", "\t=1", "'=1", "-5", "it's"]
    write_rows([{"name": texts}], None)
    out, err = capsys.readouterr()
    assert [row[0] for row in csv.reader(out.splitlines()[1:])] == [
        f"'{t}" for t in texts[:5]
    ] + texts[5:]
    assert "5 values" in err
    write_rows([{"name": texts}], None, raw=True)
    assert capsys.readouterr() == ("\n".join(["name", *texts, ""]), "")


an_id = st.text("=+-@'\",;\t\n|a1 é", min_size=1, max_size=5).filter(lambda t: t == t.strip())


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(st.tuples(an_id, an_id), min_size=1, max_size=8))
@example([("-", "1"), ("1", "NA")])
def test_our_csv_reads_back_to_the_same_ids(tmp_path_factory, pairs):
    pairs = [*pairs, ("ann", "tea")]
    path = tmp_path_factory.mktemp("out") / "train.csv"
    write_rows([{"user": [u for u, _ in pairs], "item": [i for _, i in pairs]}], path)
    assert pairs_of(read(path)) == set(pairs)


@pytest.mark.parametrize(
    ("name", "table"), [("a.xlsx", None), ("a.parquet.gz", None), ("a.db", None), ("a.csv", "t")]
)
def test_an_unclear_destination_is_refused(name, table, tmp_path):
    with pytest.raises(ConfigError):
        write_rows([CHUNK], tmp_path / name, table=table)
    assert not list(tmp_path.iterdir())
