import gzip
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import EXPECTED, HEADER, NAMES, ROWS, as_csv, contents, names_of, pairs_of, stream
from scipy import sparse

from graphcf import read
from graphcf.core.errors import ConfigError, DataError

FRAME = pd.DataFrame(ROWS, columns=HEADER)
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def workbook(path, sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)


SAVERS = {
    "parquet": FRAME.to_parquet,
    "jsonl": lambda path: path.write_text("\n".join(json.dumps(r, default=str) for r in RECORDS)),
    "json": lambda path: path.write_text(json.dumps(RECORDS, default=str, indent=2), "utf-16"),
    "xlsx": lambda path: workbook(
        path,
        {
            "Notes": [["hello"]],
            "Log": [["Sales"], [], HEADER, *([int(r[0]), *r[1:]] for r in ROWS)],
        },
    ),
    "CSV.GZ": lambda path: path.write_bytes(gzip.compress(as_csv().encode())),
    "inter": lambda path: path.write_text(
        as_csv(header=[f"{name}:token" for name in HEADER], delimiter="\t"), "utf-8"
    ),
    "csv": lambda path: path.write_text(as_csv(), "utf-8"),
}


@pytest.mark.parametrize("suffix", SAVERS)
def test_every_format_reads_the_same(suffix, tmp_path):
    path = tmp_path / f"it's [a] log?.{suffix}"
    SAVERS[suffix](path)
    data = read(path)
    assert (contents(data), names_of(data)) == (EXPECTED, NAMES)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.astype({"StockCode": "category", "CustomerID": object}).set_index("CustomerID"),
        FRAME.assign(
            InvoiceDate=FRAME.InvoiceDate.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
        ),
        pl.from_pandas(FRAME),
        pl.from_pandas(FRAME).lazy().cast({"StockCode": pl.Categorical}),
        pa.Table.from_pandas(FRAME),
        pa.Table.from_pandas(FRAME).to_reader(2),
    ],
)
def test_every_frame_reads_the_same(frame):
    assert contents(read(frame, where="Quantity <> 0")) == EXPECTED


def test_integer_ids_of_a_frame_stay_integers():
    big = np.array([2**64 - 1, 5, 6], dtype=np.uint64)
    data = read(pd.DataFrame({"user": [17850, None, 3], "item": big}))
    assert pairs_of(data) == {(17850, 2**64 - 1), (3, 6)}
    assert pairs_of(read(pd.DataFrame([[-1, 2]]))) == {(-1, 2)}


def test_json_ids_are_not_respelled():
    text = (
        '{"user": 1, "item": "2024-1-2"}\n{"user": "a", "item": "2024-1-3"}\n{"item": "2024-1-4"}'
    )
    assert pairs_of(read(stream(text))) == {("1", "2024-1-2"), ("a", "2024-1-3")}


def test_two_sheets_of_logs_need_a_choice(tmp_path):
    path = tmp_path / "log.xlsx"
    workbook(path, {name: [["user", "item"], [1, name]] for name in ("Jan", "Feb")})
    with pytest.raises(DataError, match=r"'Jan', 'Feb'.*--sheet"):
        read(path)
    assert pairs_of(read(path, sheet="Feb")) == {("1", "Feb")}


def test_a_merged_cell_counts_in_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for cell, value in {
        "B2": "user",
        "C2": "item",
        "B3": 1,
        "C3": "a",
        "C4": "b",
        "C5": "c",
    }.items():
        book.active[cell] = value
    book.active.merge_cells("B3:B4")
    book.save(tmp_path / "log.xlsx")
    assert pairs_of(read(tmp_path / "log.xlsx")) == {("1", "a"), ("1", "b")}


def test_folders_and_globs(tmp_path):
    (tmp_path / "march").mkdir()
    (tmp_path / "a.csv").write_text(as_csv(ROWS[:3]), "utf-8")
    (tmp_path / "march" / "b.csv").write_text(as_csv(ROWS[3:], delimiter=";"), "utf-16")
    for clutter in ("README.txt", "_SUCCESS", ".hidden.csv", "logo.png"):
        (tmp_path / clutter).write_text("not a log")
    (tmp_path / "items.dat").write_text("id,name\n7,Cup\n")
    assert contents(read(tmp_path, catalog=tmp_path / "items.dat")) == EXPECTED
    assert contents(read([f"{tmp_path}/**/*.csv", tmp_path / "a.csv"])) == EXPECTED
    with pytest.raises(DataError, match="No file matches"):
        read(tmp_path / "*.tsv")


def test_a_partitioned_folder_keeps_its_dates(tmp_path):
    frame = pd.DataFrame(
        {"user": ["u", "u"], "item": ["a", "b"], "date": ["2024-01-01", "2024-01-02"]}
    )
    frame.to_parquet(tmp_path, partition_cols=["date"])
    assert contents(read(tmp_path)) == contents(read(frame))


def test_a_matrix():
    data = read(sparse.csr_array(np.array([[0, 2, -1], [0, 0, 0], [9, 0, 0]])))
    assert contents(data) == {(0, 1): (2, None), (2, 0): (9, None)}
    assert data.weights_requested
    corner = read(sparse.coo_matrix(([1], ([49_999], [49_999])), shape=(50_000, 50_000)))
    assert (pairs_of(corner), corner.weights_requested) == ({(49_999, 49_999)}, False)
    with pytest.raises(DataError, match="NaN"):
        read(sparse.csr_array([[np.nan]]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 1 2 3\n7 \n2 1\n", "0-1 0-2 0-3 2-1"),
        ("7 \n2 1\n", "2-1"),
        ("0\t1\t2\r\n\r\n1\t2", "0-1 0-2 1-2"),
        ("# lists\nann 007 7\nbob 7\n", "ann-007 ann-7 bob-7"),
        ("0 1 2 3 4\n1 2 3 4 5\n", "0-1 0-2 0-3 0-4 1-2 1-3 1-4 1-5"),
        ("0 1 2\n1 2 3\n2 1 3\n", "0-1 0-2 1-2 1-3 2-1 2-3"),
        ("1 10 5\n1 20 3\n2 10 4\n", "1-10 1-20 2-10"),
        ("1   10 5\n2 20   3\n", "1-10 2-20"),
        ("1 2 4.5\n2 3 3.0\n", "1-2 2-3"),
        ("1 10 5\n1 20\n2 10 4\n", "1-10 1-20 2-10"),
        ("196\t242\t3\t881250949\n186\t302\t3\t891717742\n", "196-242 186-302"),
        ("user item rating\n1 2 3\n", "1-2"),
    ],
)
def test_adjacency_lists_and_tables_are_told_apart(text, expected):
    if text == "0 1 2\n1 2 3\n2 1 3\n":  # nothing in it says which it is
        with pytest.raises(DataError, match="--format adjacency"):
            read(stream(text))
        data = read(stream(text), format="adjacency")
    else:
        data = read(stream(text))
    assert pairs_of(data) == {tuple(pair.split("-")) for pair in expected.split()}


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(st.lists(st.text("019", min_size=1, max_size=20), max_size=5), max_size=6))
def test_adjacency_lists_read_as_split_would(lines):
    lines = [*lines, ["1", "1"]]
    data = read(stream("\n".join(map(" ".join, lines))), format="adjacency")
    assert pairs_of(data) == {(line[0], item) for line in lines for item in line[1:]}


def test_options_for_columns_are_refused_on_adjacency_lists():
    with pytest.raises(ConfigError, match="--where needs a table"):
        read(stream("0 1 2\n1 2\n"), where="item > 1")


def test_adjacency_lists_need_no_heavy_library(tmp_path):
    (tmp_path / "train.txt").write_text("0 1 2\n1 2\n")
    code = (
        "import sys, graphcf; graphcf.read('train.txt');"
        "assert not {'duckdb', 'numba', 'scipy', 'pandas', 'polars', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
