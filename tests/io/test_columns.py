"""Columns are chosen by their contents as well as their names."""

import re
from datetime import datetime, timedelta

import pytest
from logs import contents, pairs_of, stream

from graphcf import read
from graphcf.core.errors import DataError, NoEventsError
from graphcf.data.events import NO_TIME

START = datetime(2024, 1, 10, 10, 30, 7)
EPOCH = 1_704_882_607


def table(header, row, count=12):
    return stream("\n".join([header] * bool(header) + [row(n) for n in range(count)]) + "\n")


def roles(data):
    return {role: name.split(" (")[0] for role, name in data.report.columns.items()}


def said(data):
    return "\n".join(data.report.lines())


def first_time(data):
    return data.events().times[:1].view("datetime64[us]").item()


SPELLINGS = {
    "iso": lambda n: f"{START + timedelta(hours=n):%Y-%m-%dT%H:%M:%S}Z",
    "compact": lambda n: f"{START + timedelta(hours=n):%Y%m%dT%H%M%S}Z",
    "twitter": lambda n: f"{START + timedelta(hours=n):%a %b %d %H:%M:%S +0000 %Y}",
    "seconds": lambda n: EPOCH + 3600 * n,
    "milliseconds": lambda n: 1000 * (EPOCH + 3600 * n),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("user,item,heard", "{u},{i},{t}"),
        ("", "{u},{i},{t}"),
        ("", "{u},{t},{i}"),
        ("", "{t},{u},{i},4"),
    ],
)
def test_times_are_told_by_their_values(header, row, spelling):
    data = read(
        table(header, lambda n: row.format(u=n % 3, i=700 + n % 4, t=SPELLINGS[spelling](n)))
    )
    assert pairs_of(data) == {(str(n % 3), str(700 + n % 4)) for n in range(12)}
    assert first_time(data) == START


def test_ids_of_ten_digits_are_not_times():
    data = read(table("", lambda n: f"u{n % 3},{1400031702 + n % 4 * 977},{n % 5 + 1}"))
    assert roles(data) == {"user": "column1", "item": "column2", "weight": "column3"}
    data = read(table("user,item,store_id,phone", lambda n: f"u{n},a,{EPOCH + n},{EPOCH + n}"))
    assert data.pairs.times is None


@pytest.mark.parametrize(
    ("cell", "pattern", "expected"),
    [
        ("2014-12-06 02", None, datetime(2014, 12, 6, 2)),
        ("2014/12/06 2", None, datetime(2014, 12, 6, 2)),
        ("2014120602", None, datetime(2014, 12, 6, 2)),
        ("201412060215", None, datetime(2014, 12, 6, 2, 15)),
        ("2460319.9375", None, datetime(2024, 1, 10, 10, 30)),
        ("2024-07-01 12:00 BST", "%Y-%m-%d %H:%M %Z", datetime(2024, 7, 1, 11)),
        ("Jul 01 12:00 PDT 2024", "%b %d %H:%M %Z %Y", datetime(2024, 7, 1, 19)),
        ("2024-07-01 12:00 CEST", "%Y-%m-%d %H:%M %Z", datetime(2024, 7, 1, 10)),
        ("2024-07-01 12:00 UTC", "%Y-%m-%d %H:%M %Z", datetime(2024, 7, 1, 12)),
        ("2024-07-01 12:00 Asia/Tokyo", "%Y-%m-%d %H:%M %Z", datetime(2024, 7, 1, 3)),
    ],
)
def test_unusual_times(cell, pattern, expected):
    text = f"user,item,time\nu,a,{cell}\n"
    assert first_time(read(stream(text), time_format=pattern)) == expected
    if not cell[-3:].isdecimal() or pattern:
        assert len(read(stream(text), time_format=pattern, where=f"time::TIMESTAMP = '{expected}'"))


def test_a_zone_with_several_meanings_is_refused():
    with pytest.raises(DataError, match="several meanings"):
        read(stream("user,item,time\nu,a,2024-07-01 12:00 IST\n"), time_format="%Y-%m-%d %H:%M %Z")


@pytest.mark.parametrize("day", [20240110, 45301, 2460319.5])
def test_a_placeholder_does_not_change_how_days_are_read(day):
    data = read(table("user,item,date", lambda n: f"u,{n},{day if n < 20 else 0}", 21))
    assert first_time(data) == datetime(2024, 1, 10)
    assert data.events().times[-1] == NO_TIME


@pytest.mark.parametrize(
    ("header", "coarse"),
    [
        ("reviewTime,unixReviewTime", '"{:%m %d, %Y}"'),
        ("date,ts", "{:%d/%m/%Y}"),
        ("order_date,created_at", "{:%Y-%m-%d}"),
        ("day,moment", "{:%Y-%m-%d %H:%M}"),
    ],
)
def test_of_two_times_that_agree_the_finer_is_taken(header, coarse):
    def row(n):
        return f"u{n % 3},i{n},{coarse.format(START + timedelta(hours=3 * n))},{EPOCH + 10800 * n}"

    data = read(table(f"user,item,{header}", row))
    assert (roles(data)["time"], first_time(data)) == (header.split(",")[1], START)
    assert not data.report.notes


def test_two_times_that_differ_are_refused_or_named():
    def row(n):
        return f"u{n % 3},i{n},2024-01-{n + 1:02},2024-01-{n + 2:02} 09:30:00"

    with pytest.raises(DataError, match=r"'order_date' or 'sale_date'.*--time-col"):
        read(table("user,item,order_date,sale_date", lambda n: row(n).replace("01-", "03-", 1)))
    data = read(table("user,item,order_date,shipped", row))
    assert roles(data)["time"] == "order_date"
    assert "Not used as the time: 'shipped'" in said(data)


@pytest.mark.parametrize(
    ("header", "row", "role", "better"),
    [
        ("email,Lineitem name,Lineitem sku", "c{u},Mug {i},", "item", "Lineitem name"),
        ("email,product_name,sku", "c{u},Mug {i},0", "item", "product_name"),
        (
            "customer,order_id,dishes_id,dishes_name,bar_code",
            "{u},{u},6{i},D{i},NA",
            "item",
            "dishes_id",
        ),
        ("session_id,user_id,item", "{u},{rare},{i}", "user", "session_id"),
        ("user_id,customer_id,item", ",{u},{i}", "user", "customer_id"),
        ("user,item,timestamp,date", "{u},{i},,2024-01-1{i}", "time", "date"),
    ],
)
def test_a_weak_column_gives_way_to_a_better_one(header, row, role, better):
    data = read(table(header, lambda n: row.format(u=n % 3, i=n % 4, rare=7 if n < 2 else "NA")))
    assert (roles(data)[role], len(data)) == (better, 12)
    assert re.search("is empty|mostly empty|one value", said(data))


def test_a_weak_column_stays_where_nothing_better_is_sure():
    data = read(table("user,session_id,item", lambda n: f"{n % 3 if n % 4 else ''},s{n},{n}"))
    assert roles(data)["user"] == "user"
    data = read(table("user,sku,meal_id", lambda n: f"{n % 3},0,{n % 4 + 5}"))
    assert "If 'meal_id' is the item, say so with --item-col" in said(data)
    with pytest.raises(NoEventsError, match=r"12 skipped: no user.*user = CustomerID"):
        read(table("InvoiceNo,CustomerID,item", lambda n: f"{n // 3},,{n}"))


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        (lambda n: "" if n < 1100 else n % 50, "user_id"),
        (lambda n: 1 if n < 1100 else n % 50, "user_id"),
        (lambda n: n % 50 if n < 1100 else "", "session_id"),
    ],
)
def test_the_first_rows_do_not_mislead(user, expected):
    data = read(table("user_id,session_id,item", lambda n: f"{user(n)},{n // 3},{n % 7}", 5000))
    assert roles(data)["user"] == expected


def test_times_that_start_late_are_found():
    data = read(table("user,item,heard", lambda n: f"{n},a,{'2024-01-10' * (n > 1100)}", 3000))
    assert roles(data)["time"] == "heard"


def test_files_with_one_header_get_the_same_columns(tmp_path):
    for name, sku in (("a", ""), ("b", "s1"), ("c", "s2")):
        rows = (f'{{"user": "{name}{n}", "sku": "{sku}", "product_name": "Mug"}}' for n in range(6))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(rows))
    assert {item for _, item in pairs_of(read(tmp_path))} == {"s1", "s2"}


@pytest.mark.parametrize(
    ("header", "row", "user", "item"),
    [
        ("userID,placeID,rating,food_rating", "U{u},13{i},2,1", "userID", "placeID"),
        ("User_Id,Place_Id,Place_Ratings", "{u},{i},3", "User_Id", "Place_Id"),
        ("user,review_id,thing_id,country", "{u},{n},{i},c{u}", "user", "thing_id"),
        ("customer,purchase,price", "{u},Tea {i},2.5", "customer", "purchase"),
        ("Date,Time,Transaction,Item", "2024-01-01,09:58:11,{u},t{i}", "Transaction", "Item"),
        ("Profile Name,Duration,Title,Device", "P{u},0:01:0{u},T{i},d{i}", "Profile Name", "Title"),
    ],
)
def test_the_one_column_that_fits_the_role_that_is_left(header, row, user, item):
    data = read(table(header, lambda n: row.format(u=n % 3, i=n % 4, n=n)))
    assert (roles(data)["user"], roles(data)["item"], len(data)) == (user, item, 12)
    assert "since no other column fits" in said(data)


def test_two_columns_that_fit_are_not_guessed():
    with pytest.raises(DataError, match=r"'wine_id' or 'cheese_id'.*--item-col"):
        read(table("user,wine_id,cheese_id", lambda n: f"{n % 3},{n % 4},{n % 5}"))


def test_items_first_without_a_header_are_pointed_out():
    assert "--user-col 2 --item-col 1" in said(read(table("", lambda n: f"B{n % 3},A{n},5")))
    assert "--user-col" not in said(read(table("", lambda n: f"A{n},B{n % 3},5")))


def test_a_few_rounded_ids_are_skipped_and_many_are_refused():
    def log(rounded):
        return table("user;isbn", lambda n: f"{n};{'9,78292E+12' if n < rounded else n}", 100)

    data = read(log(2))
    assert (len(data), list(data.report.skipped.values())) == (98, [2])
    assert "rounded" in said(data)
    with pytest.raises(DataError, match="30 of 100 rows, 'isbn' is a rounded number"):
        read(log(30))


@pytest.mark.parametrize(
    ("name", "values", "flag"),
    [
        ("my_score", "9 1 5", "--weight-col"),
        ("note", "1 2 5", "--weight-col"),
        ("status", "delivered delivered refunded", "--event-col"),
        ("release_date", "2001-01-01 2002-01-01 2003-01-01", "--time-col"),
    ],
)
def test_a_column_that_looks_like_time_or_feedback_is_named(name, values, flag):
    data = read(table(f"user,item,{name}", lambda n: f"{n},a,{values.split()[n % 3]}"))
    assert re.search(f"Not used .*'{name}'.*{flag}", said(data))
    assert set(contents(data).values()) == {(None, None)}


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6])
@pytest.mark.parametrize("stray", [EPOCH * 10**6, EPOCH * 10**9, 2**63 - 1])
def test_one_huge_time_does_not_change_the_unit_of_the_rest(per_second, stray):
    data = read(table("user,item,ts", lambda n: f"u,{n},{stray if n > 10 else EPOCH * per_second}"))
    assert first_time(data) == START


@pytest.mark.parametrize(
    ("day", "never"), [(20240110, 99999999), (45301, 99991231), ("2024-01-10", "infinity")]
)
def test_a_time_that_means_never_is_a_blank(day, never):
    data = read(table("user,item,date", lambda n: f"u,{n},{day if n < 20 else never}", 21))
    assert (first_time(data), data.events().times[-1]) == (datetime(2024, 1, 10), NO_TIME)


def test_an_unclear_zone_is_refused_with_a_pattern_that_reads_it():
    text = "user,item,time\nu,a,2024-07-01 12:00:00 IST\n"
    with pytest.raises(DataError, match=r"IST .* several meanings") as refusal:
        read(stream(text))
    pattern = re.search("--time-format '(.*)'", str(refusal.value))[1]
    assert first_time(read(stream(text), time_format=pattern)) == datetime(2024, 7, 1, 12)


@pytest.mark.parametrize("nobody", ["", "0", "-1", "Guest"])
@pytest.mark.parametrize("other", ["email", "device_id"])
def test_a_user_column_that_mostly_names_nobody_gives_way(nobody, other):
    rows = table(f"user_id,{other},item", lambda n: f"{nobody if n % 9 else n},v{n % 7},{n}", 40)
    assert roles(read(rows))["user"] == other


def test_ratings_of_zero_throughout_give_way_to_real_ones():
    data = read(table("user,item,rating,stars", lambda n: f"u,{n},0,{1 + n % 5}"), min_rating=4)
    assert (roles(data)["weight"], len(data)) == ("stars", 4)


@pytest.mark.parametrize("name", ["like_dislike", "behavior", "reaction"])
def test_minus_one_beside_one_counts_against_the_item(name):
    data = read(table(f"user,item,{name}", lambda n: f"u,{n},{1 if n % 3 else -1}"))
    assert (len(data), data.events().avoided.sum()) == (8, 4)
