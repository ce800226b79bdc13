"""The same log, saved the ways that people save it, reads the same."""

import csv
import gzip
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from logs import EXPECTED, HEADER, NAMES, ROWS, as_csv, contents, names_of, pairs_of, stream

from graphcf import read
from graphcf.core.errors import DataError

CLEAN = as_csv()
LINES = CLEAN.splitlines(keepends=True)


def european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def epoch(time):
    return int(time.replace(tzinfo=UTC).timestamp())


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    **{f"separator {mark!r}": as_csv(delimiter=mark) for mark in ";\t| "},
    "double colons": "\n".join("::".join(map(str, row)) for row in [HEADER, *ROWS]),
    "CRLF": as_csv(lineterminator="\r\n"),
    "CR": as_csv(lineterminator="\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 3),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "spaces after commas": as_csv(delimiter=";", quoting=csv.QUOTE_ALL).replace(";", ", "),
    "spaces around values": as_csv(delimiter=";", quotechar="'").replace(";", " ; "),
    "header words": as_csv(
        header=["CUSTOMER ID ", "stock_code", "description", "QTY", "Order Date"]
    ),
    "title rows": f"Sales by customer and item\nExported:,2023-04-01\n\n{CLEAN}",
    "sep line": "sep=;\n" + as_csv(delimiter=";"),
    "empty rows": "\n" + "".join([*LINES[:3], "\n   \n", *LINES[3:], ",,,,\n\n"]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows only": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "joined files": "".join([*LINES[:3], LINES[0], *LINES[3:]]),
    "float ids and a total": as_csv([[f"{row[0]}.0", *row[1:]] for row in ROWS]) + "Total,,,9,\n",
    "decimal commas": as_csv(delimiter=";", number=european),
    "thousands commas": as_csv(number="{:,}".format),
    "thousands spaces": as_csv(delimiter=";", number=lambda n: european(n).replace(".", "\xa0")),
    "exponents": as_csv(number="{:e}".format),
    **{
        f"negatives as {form}": as_csv(number=lambda n, form=form: form.format(-n) if n < 0 else n)
        for form in ("({})", "{}-", "−{}")
    },
    **{
        f"dates as {form}": as_csv(time=lambda time, form=form: time.strftime(form))
        for form in (
            "%Y-%m-%dT%H:%M:%SZ",
            "%Y-%m-%d %H:%M:%S.%f UTC",
            "%Y/%m/%d %H:%M",
            "%d/%m/%Y %H:%M",
            "%m/%d/%y %I:%M %p",
            "%Y-%m-%d %I:%M:%S %p",
            "%d.%m.%Y, %H:%M:%S",
            "%d-%b-%y %H:%M",
            "%B %d, %Y at %I:%M%p",
            "%a, %d %b %Y %H:%M:%S GMT",
            "%a %b %d %H:%M:%S +0000 %Y",
            "%d/%b/%Y:%H:%M:%S +0000",
            "%Y%m%d%H%M%S",
            "%Y%m%dT%H%M%SZ",
        )
    },
    **{
        f"zone {zone}": as_csv(time=lambda time, z=zone, h=hours: f"{time + timedelta(hours=h)}{z}")
        for zone, hours in (("+05:30", 5.5), (" -0800", -8), (" BST", 1), ("-03", -3))
    },
    **{
        f"epoch times {scale}": as_csv(time=lambda time, scale=scale: epoch(time) * scale)
        for scale in (1, 1.0, 10**3, 10**6, 10**9)
    },
    "seconds and milliseconds": as_csv(
        time=lambda time: epoch(time) * (1000 if time.month > 1 else 1)
    ),
    "day numbers": as_csv(time=lambda time: round(epoch(time) / 86400 + 25569, 6)),
    "two date spellings": as_csv(
        time=lambda time: time if time.month < 3 else f"{time:%d/%m/%Y %H:%M}"
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_saved_file_reads_like_the_clean_one(way):
    data = read(stream(SAVED[way]), weight_col=4)
    assert contents(data) == EXPECTED
    assert names_of(data) == NAMES
    assert data.report.skipped["negative quantity (a return)"] == 1


def test_an_encoding_that_shows_late_is_still_found():
    text = "user,item\n" + "u,a\n" * 60_000 + "José,Crème brûlée\n"
    assert ("José", "Crème brûlée") in pairs_of(read(stream(text.encode("cp1252"))))


def test_a_wrong_encoding_is_named():
    with pytest.raises(DataError, match="not all utf-8 text"):
        read(stream(CLEAN.encode("cp1252")), encoding="utf-8")


def test_an_unclear_date_stops_until_the_order_is_given():
    text = "user,item,date\nu,a,01/02/2024\n"
    with pytest.raises(DataError, match=r"01/02/2024.*--time-format"):
        read(stream(text))
    for how, month in (("day-first", 2), ("month-first", 1), ("%d/%m/%Y", 2)):
        assert contents(read(stream(text), time_format=how))["u", "a"][1].month == month


def test_a_date_in_another_file_settles_the_order():
    files = [stream(f"user,item,date\nu,{day},{day}/02/2024\n") for day in ("01", "13")]
    assert contents(read(files))["u", "01"][1] == datetime(2024, 2, 1)


def test_a_date_and_a_time_column_are_joined():
    data = read(stream("user,item,Date,Time\nu,a,2024-01-02,13:45\n"))
    assert contents(data)["u", "a"][1] == datetime(2024, 1, 2, 13, 45)


def test_a_row_without_a_time_is_kept_as_the_earliest():
    data = read(stream("user,item,date\nu,a,2024-01-02\nu,b,\nu,c,NULL\nu,d,2025-01-01\n"))
    assert pairs_of(data.split()[1]) == {("u", "d")}
    assert "2 rows have no time" in data.report.notes[0]


def test_an_unclear_number_stops_only_if_it_is_used():
    text = "user;item;qty\nu;a;1.200\nu;b;-3\n"
    assert contents(read(stream(text))) == {("u", "a"): (None, None)}
    with pytest.raises(DataError, match=r"1\.200.*--decimal"):
        read(stream(text), weight_col="qty")
    assert read(stream(text), weight_col="qty", decimal=",").pairs.weights.tolist() == [1200]


def test_a_quantity_with_a_unit_still_marks_returns():
    assert pairs_of(read(stream("user,item,qty\nu,a,3 pcs\nu,b,-1 pc\n"))) == {("u", "a")}


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_line_break_inside_a_value(line_break, encoding):
    text = f'"user{line_break}id",item,title\r\nu,a,"Big{line_break}mug"\r\nu,b,Cup\r\n'
    assert names_of(read(stream(text.encode(encoding)))) == {"a": "Big mug", "b": "Cup"}


line_end = st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\r\r\n"])
note = st.sampled_from(["", ",", ",x", ',"a\nb"', ',"a\r\nb"', ',"a""b"', ',a"b', ', "a,b"'])


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.lists(st.tuples(line_end, st.lists(st.tuples(note, line_end), max_size=4)), max_size=2))
def test_no_mix_of_line_ends_and_quotes_loses_a_row(files):
    texts, expected = ["user,item,note\nu,a,x\n"], {("u", "a")}
    for user, (header_end, rows) in enumerate(files):
        lines = [f"{user},{item}{rest}{end}" for item, (rest, end) in enumerate(rows)]
        texts.append("".join([f"user,item,note{header_end}", *lines]))
        expected |= {(str(user), str(item)) for item in range(len(rows))}
    assert pairs_of(read(list(map(stream, texts)))) == expected


@pytest.mark.parametrize("rows_above", [1, 30_000])
def test_stray_quotes_in_a_tab_file_are_text(rows_above):
    text = "user\titem\tnote\n" + "u\ta\tx\n" * rows_above + 'u\t"Heroes\tx\nu\tb\ty\nu\t12"\tz\n'
    assert {item for _, item in pairs_of(read(stream(text)))} == {"a", '"Heroes', "b", '12"'}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("user,item\n", "no rows of data"),
        ("user,item\n,a\n", "1 skipped: no user"),
        ("user,price\nu,3\n", "named like the item.*--item-col.*1 'user', 2 'price'"),
        ("from,to\n1,2\n", "--user-col and --item-col"),
        ("user_id,customer_id,item\n1,2,3\n", "'user_id' or 'customer_id'.*--user-col"),
        ("1,2,3,4,5\n1,3,3,4,5\n", "no header"),
        ("user,item\nu,a\nu,b,c\n", "Row 3 .* 3 values"),
        ('user,item\nu,"a\nu,b\nu,c\n', "quote.*line 2"),
        ("user,item,date\nu,a,2024-01-01\nu,b,soon\n", "'soon' in the column 'date'"),
        ("user,item,date\nu,a,2024-02-30\n", "2024-02-30"),
        ("user,item,ts\nu,a,1700000000\nu,b,1700000000\nu,c,soon\n", "'soon'"),
        ("user,item,ts\nu,a,1e40\n", r"1e\+40"),
        ("user,item,qty\nu,a,1\nu,b,some\n", "'some' in the column 'qty'"),
        ("user,item,date\nu,a,31012024\nu,b,01022024\n", "year last.*--time-format"),
        ("1,2,3,4\n2,5\n3,6,7\n", "--format baskets"),
        ("user,item,qty\nu,a,inf\n", "infinite"),
        ("user,item,qty\nu,a,1e39\n", "infinite"),
        ("user,item\nu,9.78031E+12\n", "rounded number"),
        pytest.param(f"user,item\nu,{'a' * 10_001}\n", "longer than 10,000", id="long id"),
        pytest.param(f"user,item\nu,{'a' * 2_100_000}\n", "line of over", id="long line"),
        (gzip.compress(b"user,item\nu,a\n", mtime=0)[:-9], "damaged gzip"),
        (b"PK\x03\x04 cut short", "not a workbook"),
        (b"PAR1 cut short", "Cannot read"),
        ('{"user": 1, "item": 2}\n{"user": ', "Cannot read"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not text"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_cause(content, message):
    with pytest.raises(DataError, match=message):
        read(stream(content))
