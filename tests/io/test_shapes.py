"""Logs that are not flat pairs: baskets, lists in cells, nested records and sheets."""

import csv
import io
import json
import random

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from logs import contents, pairs_of, stream

from graphcf import read
from graphcf.core.errors import DataError

BASKETS = [
    ["oat milk", "bread", "eggs, large"],
    ["bread", "jam"],
    ["oat milk", "eggs, large", "tea", "jam", "bread"],
    ["tea"],
    ["jam", "oat milk"],
]
LISTS = {"u1": ["p3", "p1", "007"], "u2": ["p1"], "u3": ["007", "p3"]}
SHEET = [["user", "Up", "Heat", "Alien"], ["a", 5, None, 3], ["b", 0, 2, None], ["c", 1, 4, 0]]
RATINGS = {("a", "Up"): 5, ("a", "Alien"): 3, ("b", "Heat"): 2, ("c", "Up"): 1, ("c", "Heat"): 4}


def as_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return stream(text.getvalue())


def as_json(records):
    return stream("\n".join(map(json.dumps, records)))


def as_workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return stream(file.getvalue())


def as_parquet(records):
    pl.DataFrame(records).write_parquet(file := io.BytesIO())
    return stream(file.getvalue())


def lists_of(source, **options):
    """Each user's items, in the order of the log."""
    data, found = read(source, in_order=True, **options), {}
    events = data.events()
    for user, item in zip(
        data.all_users.decode(events.users), data.all_items.decode(events.items), strict=True
    ):
        found.setdefault(user, []).append(item)
    return found


def weights_of(data):
    return {pair: weight for pair, (weight, _) in contents(data).items()}


PADDED = [basket + [None] * (5 - len(basket)) for basket in BASKETS]


@pytest.mark.parametrize("format", [None, "baskets"])
@pytest.mark.parametrize(
    "source",
    [
        lambda: as_text(BASKETS),
        lambda: as_text(BASKETS, delimiter=";"),
        lambda: as_text(BASKETS, delimiter="\t"),
        lambda: as_text(PADDED),
        lambda: as_text([range(5), *PADDED]),
        lambda: as_text([["items"], *BASKETS]),
        lambda: as_text([[f"Item {n}" for n in range(1, 6)], *BASKETS]),
        lambda: as_text([["|".join(basket)] for basket in BASKETS], quoting=csv.QUOTE_ALL),
        lambda: as_workbook(BASKETS),
        lambda: as_json({"items": basket} for basket in BASKETS),
        lambda: as_json(BASKETS),
        lambda: pd.DataFrame({"basket": BASKETS}),
    ],
)
def test_a_basket_a_line(source, format):
    assert list(lists_of(source(), format=format).values()) == BASKETS


def test_baskets_in_the_rows_of_a_frame():
    assert list(lists_of(pd.DataFrame(PADDED), format="baskets").values()) == BASKETS


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n2,5\n1,4,7,9\n",
        "11 12 13\n12 15\n11 14 17 19\n",
        "milk,bread,eggs\nbread,eggs,jam\njam,milk,bread\n",
    ],
)
def test_unclear_baskets_are_refused_with_their_flag(text):
    with pytest.raises(DataError, match="--format baskets"):
        read(stream(text))
    expected = [line.replace(",", " ").split() for line in text.splitlines()]
    assert list(lists_of(stream(text), format="baskets").values()) == expected


def test_baskets_of_other_files_are_other_users():
    sources = [BASKETS, BASKETS[::-1][1:] + BASKETS[:1]]
    first, second = (set(lists_of(as_text(baskets))) for baskets in sources)
    assert not first & second
    assert len(lists_of([as_text(BASKETS), as_text(BASKETS), stream("tea,jam\n")])) == 11


@pytest.mark.parametrize("format", [None, "adjacency"])
def test_a_user_and_their_items_between_commas(format):
    assert (
        lists_of(as_text([user, *items] for user, items in LISTS.items()), format=format) == LISTS
    )


def test_numbered_columns_of_items():
    rows = [
        ["user", "item_1", "item_2", "item_3"],
        *([user, *some] for user, some in LISTS.items()),
    ]
    assert lists_of(as_text(rows)) == LISTS


@pytest.mark.parametrize("name", ["items", "item_id", "product_ids", "history"])
@pytest.mark.parametrize(
    "spell",
    [
        ",".join,
        ", ".join,
        "|".join,
        ";".join,
        " ".join,
        json.dumps,
        repr,
        lambda x: str(np.array(x)),
    ],
)
def test_a_list_in_a_cell(name, spell):
    rows = [["user_id", name], *([user, spell(items)] for user, items in LISTS.items())]
    assert lists_of(as_text(rows)) == LISTS


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist, as_json])
def test_native_lists(build):
    records = [{"user": user, "items": items, "tags": ["x", "y"]} for user, items in LISTS.items()]
    assert lists_of(build(records)) == LISTS


def test_every_entry_decides_the_type_of_a_list():
    items = [[n] for n in range(5000)]
    items[3337] = ["007"]
    assert ("007") in {i for _, i in pairs_of(read(pd.DataFrame({"user": 1, "items": items})))}


@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_quoted_entries_come_back_as_written(spell):
    draw = random.Random(0)
    names = ["Mug, large", 'Table 12"', "Ann's", "[REC]", "Café", "a\\b", "null", 'it\'s "x"']
    lists = {f"u{n}": draw.sample(names, draw.randint(1, 5)) for n in range(30)}
    rows = [["user", "item"], *([user, spell(items)] for user, items in lists.items())]
    assert lists_of(as_text(rows)) == lists


@pytest.mark.parametrize("name", ["item", "items"])
@pytest.mark.parametrize(
    "items",
    [
        ["Mug, large", "Mug, small", "Bowl, large", "Plate"],
        ["Matrix, The", "Heat", "Good, the Bad and the Ugly, The", "[REC]"],
        ["red heart lantern", "heart mug", "red mug", "lantern red"],
        ["Salt | pepper", "Mug", "Bowl", "Cup"],
        ["iPhone 12", "iPhone 13", "Pixel 8", "12"],
        ["{1A-2}", "{1A-3}", "{2B-3}", "{3C-4}"],
    ],
)
def test_names_with_separators_stay_whole(name, items):
    pairs = {(user, item) for user in "ab" for item in items}
    assert pairs_of(read(as_text([["user", name], *sorted(pairs)]))) == pairs


def test_a_plain_table_can_be_insisted_on():
    text = "user,items\na,1|2\nb,2|1\n"
    assert pairs_of(read(stream(text), format="csv")) == {("a", "1|2"), ("b", "2|1")}


@pytest.mark.parametrize(
    "source",
    [
        lambda: stream('user,items,ratings\na,"x1,x2","4,5"\nb,x2,3\nc,,\n'),
        lambda: as_json(
            [
                {"user": "a", "items": ["x1", "x2"], "ratings": [4, 5]},
                {"user": "b", "items": ["x2"], "ratings": [3]},
                {"user": "c", "items": [], "ratings": []},
            ]
        ),
    ],
)
def test_lists_side_by_side_are_read_in_step(source):
    data = read(source())
    assert weights_of(data) == {("a", "x1"): 4, ("a", "x2"): 5, ("b", "x2"): 3}
    assert data.report.skipped == {"no item": 1}


def test_tuples_are_not_taken_for_items():
    with pytest.raises(DataError, match="holds tuples"):
        read(as_json([{"user": 1, "items": [[7, 4], [8, 5], [9, 1]]}]))
    with pytest.raises(DataError, match=r"holds tuples.*--format baskets"):
        read(as_json([["u1", "a"], ["u1", "b"], ["u2", "a"]]))


SESSIONS = [
    {
        "session": user,
        "tags": ["a", "b", "c", "d"],
        "events": [{"aid": item, "ts": 1700000000 + n} for n, item in enumerate(items)],
    }
    for user, items in LISTS.items()
]
TRACKED = [
    {"user": {"id": user}, "properties": {"product_id": item, "tags": ["x", "y"]}}
    for user, items in LISTS.items()
    for item in items
]
ORDERS = [
    {"customer": user, "orders": [{"lines": [{"sku": item} for item in part]} for part in parts]}
    for user, parts in ((user, (items[:1], items[1:])) for user, items in LISTS.items())
]


@pytest.mark.parametrize("build", [as_json, as_parquet, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("records", "item"),
    [(SESSIONS, "events.aid"), (TRACKED, "properties.product_id"), (ORDERS, "orders.lines.sku")],
)
def test_nested_records(build, records, item):
    assert lists_of(build(records)) == LISTS
    assert lists_of(build(records), item_col=item) == LISTS


def test_fields_of_one_entry_stay_together():
    found = contents(read(as_json(SESSIONS), where="events.ts > 1700000000"))
    seconds = {pair: time.second for pair, (_, time) in found.items()}
    assert seconds == {("u1", "p1"): 21, ("u1", "007"): 22, ("u3", "p3"): 21}


@pytest.mark.parametrize(
    "build",
    [
        as_json,
        pd.DataFrame,
        lambda records: stream(json.dumps({"data": records}, indent=1)),
        lambda rows: as_text([rows[0], *([r["user"], json.dumps(r["extra"])] for r in rows)]),
    ],
)
def test_records_with_different_keys_keep_their_ids_as_written(build):
    records = [
        {"user": f"u{n}", "extra": {"sku": f"2024-1-{n}", f"k{n}": "x"}} for n in range(1, 25)
    ]
    data = read(build(records), item_col="sku")
    assert pairs_of(data) == {(r["user"], r["extra"]["sku"]) for r in records}


def test_of_two_lists_of_items_one_must_be_named():
    records = [{"user": "a", "seen": [{"sku": "x"}, {"sku": "y"}], "bought": [{"sku": "z"}]}]
    with pytest.raises(DataError, match=r"'seen.sku', 'bought.sku'.*--item-col"):
        read(as_json(records))
    assert lists_of(as_json(records), item_col="bought.sku") == {"a": ["z"]}


def test_a_list_of_users_for_each_item():
    assert lists_of(as_json([{"item": "x", "users": ["a", "b"]}])) == {"a": ["x"], "b": ["x"]}


@pytest.mark.parametrize("format", [None, "wide"])
@pytest.mark.parametrize(
    "source",
    [
        lambda: as_text(SHEET),
        lambda: as_text([["", *SHEET[0][1:]], *SHEET[1:]]),
        lambda: as_workbook([["Ratings"], [], *SHEET]),
        lambda: pd.DataFrame(SHEET[1:], columns=SHEET[0]),
        lambda: pd.DataFrame([row[1:] for row in SHEET[1:]], list("abc"), SHEET[0][1:]),
        lambda: pd.DataFrame([(*pair, r) for pair, r in RATINGS.items()]).pivot_table([2], 0, 1),
        lambda: pl.DataFrame(SHEET[1:], SHEET[0], orient="row"),
    ],
)
def test_a_sheet_of_users_and_items(source, format):
    assert weights_of(read(source(), format=format)) == RATINGS
    assert pairs_of(read(source(), format=format, min_rating=4)) == {("a", "Up"), ("c", "Heat")}


def test_a_sheet_whose_items_are_numbers():
    text = "userId,10,20,30\n1,4.5,,\n2,,3,5\n"
    assert weights_of(read(stream(text))) == {("1", "10"): 4.5, ("2", "20"): 3, ("2", "30"): 5}


def test_a_sheet_with_marks_totals_and_other_columns():
    text = "name,country,book,game,Total\nann,UK,x,no,1\nbob,FR,Yes,TRUE,2\nTotal,,2,1,3\n"
    data = read(stream(text), format="wide")
    assert pairs_of(data) == {("ann", "book"), ("bob", "book"), ("bob", "game")}
    assert "not items: 'country', 'Total'" in "".join(data.report.lines())
    assert len(read(stream(text), format="wide", where="country = 'UK'")) == 1


def test_one_hot_baskets():
    frame = pd.DataFrame([dict.fromkeys(basket, True) for basket in BASKETS]).notna()
    assert list(map(set, lists_of(frame).values())) == list(map(set, BASKETS))


def test_a_small_table_of_numbers_is_no_sheet():
    assert pairs_of(read(stream("user,item,rating,day\n1,2,5,0\n2,3,4,1\n"))) == {
        ("1", "2"),
        ("2", "3"),
    }


@pytest.mark.parametrize(
    "text",
    [
        "user,country,A,B\nu1,UK,1,0\nu2,FR,0,1\n",
        "user,A,B,C,note\nu1,1,0,1,checked\nu2,0,1,0,late\n",
        "user,A,B,C\nu1,120,33,14\nu2,9,18,77\n",
    ],
)
def test_an_unclear_sheet_is_refused_with_its_flag(text):
    with pytest.raises(DataError, match="--format wide"):
        read(stream(text))
    assert {("u1", "A"), ("u2", "B")} <= pairs_of(read(stream(text), format="wide"))


def test_a_form_has_a_time_before_its_user():
    text = "Timestamp,Who,Up,Heat\n2024-01-02 10:00,Ann,5,\n2024-01-03 10:00,Bob,,2\n"
    found = contents(read(stream(text), format="wide"))
    assert {pair: time.day for pair, (_, time) in found.items()} == {
        ("Ann", "Up"): 2,
        ("Bob", "Heat"): 3,
    }


def test_ratings_in_a_record_keyed_by_item():
    records = [
        {"user": u, "ratings": {i: r for (o, i), r in RATINGS.items() if o == u}} for u in "abc"
    ]
    assert weights_of(read(as_json(records))) == RATINGS


def test_baskets_may_have_their_own_ids_and_odd_items():
    text = "# export\nT1,milk,bread\nT2,bread\n"
    assert lists_of(stream(text), format="baskets") == {"T1": ["milk", "bread"], "T2": ["bread"]}
    assert len(read(stream("pen,ink\n# 10 envelope,pen\n"), format="baskets")) == 4


def test_a_sheet_may_have_its_items_down_the_side():
    rows = [["movie", *"abc"], *list(zip(*SHEET, strict=True))[1:]]
    assert weights_of(read(as_text(rows))) == RATINGS


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("True", "False"), ("y", "n"), ("x", "")])
def test_one_hot_baskets_as_text(yes, no):
    items = sorted({item for basket in BASKETS for item in basket})
    rows = [[yes if item in basket else no for item in items] for basket in BASKETS * 2]
    found = lists_of(as_text([items, *rows]))
    assert sorted(map(sorted, found.values())) == sorted(map(sorted, BASKETS * 2))


@pytest.mark.parametrize("separator", [" ", ","])
def test_lists_of_three_digit_ids_are_no_numbers_in_thousands(separator):
    lists = {f"u{n}": [str(100 + (n + k) % 7) for k in range(1 + n % 5)] for n in range(20)}
    rows = [(user, separator.join(items)) for user, items in lists.items()]
    assert lists_of(as_text([("user", "item"), *rows])) == lists


@pytest.mark.parametrize("indent", [None, 2])
def test_an_object_with_a_list_for_each_user(indent):
    assert lists_of(stream(json.dumps(LISTS, indent=indent))) == LISTS
    columns = {"user": ["a", "b"], "item": ["x", "y"], "rating": [4, 5]}
    assert pairs_of(read(stream(json.dumps(columns, indent=indent)))) == {("a", "x"), ("b", "y")}


@pytest.mark.parametrize("header", [[], [["column1", "column2", "column3"]]])
@pytest.mark.parametrize("yes", [1, 4])
def test_a_bare_matrix_keeps_its_first_row_and_column(header, yes):
    rows = [[yes, 0, 0], [0, yes, yes], [yes, yes, 0]]
    found = lists_of(as_text(header + rows), format="wide")
    assert list(found.values()) == [["column1"], ["column2", "column3"], ["column1", "column2"]]


@pytest.mark.parametrize("kind", [set, frozenset])
def test_sets_in_a_frame_are_lists(kind):
    frame = pd.DataFrame({"user": list(LISTS), "items": list(map(kind, LISTS.values()))})
    assert lists_of(frame) == {user: sorted(items) for user, items in LISTS.items()}


def test_an_export_of_mongodb():
    when = {"$date": "2024-01-10T10:00:00Z"}
    data = read(as_json([{"userId": {"$oid": "u"}, "productId": {"$oid": "p"}, "createdAt": when}]))
    assert contents(data)["u", "p"][1].year == 2024
