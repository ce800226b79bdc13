"""Which columns and rows count."""

import pytest
from logs import as_csv, contents, names_of, pairs_of, stream

from graphcf import read
from graphcf.core.errors import ConfigError, DataError


@pytest.mark.parametrize(
    ("header", "user", "item"),
    [
        ("movieId,x,userId", "userId", "movieId"),
        ("reviewerID,reviewerName,asin", "reviewerID", "asin"),
        ("session_id,user_id,product_id", "user_id", "product_id"),
        ("user_id:token,item_id:token,x:float", "user_id:token", "item_id:token"),
        ("Customer,Product Name,Product ID", "Customer", "Product ID"),
    ],
)
def test_columns_are_found_by_their_usual_names(header, user, item):
    columns = read(stream(f"{header}\n1,2,3\n")).report.columns
    assert (columns["user"], columns["item"]) == (user, item)


def test_columns_can_be_named_or_numbered():
    text = 'Report\nwho,"it\'s ""x""",c0\n1,2,3\n'
    assert pairs_of(read(stream(text), user_col="WHO", item_col='it\'s "x"')) == {("1", "2")}
    assert pairs_of(read(stream(text), user_col=3, item_col="1")) == {("3", "1")}
    with pytest.raises(DataError, match=r"no column 'nobody'.*1 'who'"):
        read(stream(text), user_col="nobody", item_col=2)


def test_without_a_header_columns_go_by_position():
    data = read(stream("1::0104257::8::1364690142\n2::0104257::0::1364690143\n"))
    assert pairs_of(data) == {("1", "0104257"), ("2", "0104257")}
    assert data.pairs.times.tolist() == [1364690142 * 10**6, 1364690143 * 10**6]
    assert pairs_of(read(stream("ann,tea\nbob,jam\n"))) == {("ann", "tea"), ("bob", "jam")}


def test_a_first_row_that_may_be_a_header_is_not_guessed():
    text = "wer,was\n" + "ann,tea\nbob,tea\nann,jam\n" * 2
    with pytest.raises(DataError, match="--no-header"):
        read(stream(text))
    assert len(read(stream(text), header=False)) == 4
    assert len(read(stream(text), user_col="wer", item_col="was")) == 3


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["17850.0", "", "9.0"], {"17850", "9"}),
        (["1.0", "1.5", "1"], {"1.0", "1.5", "1"}),
        (["1.0", "1"], {"1.0", "1"}),
        (["Ann", "ann", " ann\xa0", " "], {"Ann", "ann"}),
        (["1", "NULL", "NaN", "\\N"], {"1"}),
        (["ann", "NA", "null", "#N/A"], {"ann", "NA", "null"}),
        (["9" * 25, "-1"], {"9" * 25, "-1"}),
    ],
)
def test_id_rules(written, expected):
    data = read(stream("user,item\n" + "".join(f"{user},a\n" for user in written)))
    assert {user for user, _ in pairs_of(data)} == expected
    assert data.report.rows == len(written)


def test_the_float_suffix_of_one_file_does_not_split_a_customer():
    data = read([stream("user,item\n7.0,a\n,b\n"), stream("item,user\nb,7\n")])
    assert pairs_of(data) == {("7", "a"), ("7", "b")}
    assert data.report.skipped == {"no user": 1}


def test_weights_count_only_when_asked_for():
    found, asked = read(stream(as_csv())), read(stream(as_csv()), weight_col="quantity")
    assert (found.weights_requested, asked.weights_requested) == (False, True)
    assert "--weight-col 'Quantity'" in found.report.notes[0]
    assert all(half.weights_requested for half in asked.split())


@pytest.mark.parametrize("weight_col", [None, "price", "none"])
def test_a_return_is_never_a_liking(weight_col):
    data = read(stream("user,item,qty,price\nu,a,1,5\nu,b,-1,5\nu,c,0,5\n"), weight_col=weight_col)
    assert pairs_of(data) == {("u", "a")}


def test_ratings():
    text = "user,item,rating\nu,a,4.1\nu,a,4.9\nu,b,0\nu,c,-2\nu,d,\n"
    assert pairs_of(read(stream(text))) == {("u", "a"), ("u", "b"), ("u", "d")}
    assert read(stream(text)).pairs.weights.min() > 0
    good = read(stream(text), min_rating=4.1)
    assert contents(good) == {("u", "a"): (4.5, None)}
    assert good.report.skipped == {"no rating": 1, "rated below 4.1": 2}
    assert pairs_of(read(stream("user,item,label\nu,a,1\nu,b,0\n"))) == {("u", "a")}
    assert read(stream("user,item,rating\nu,a,PG-13\n")).pairs.weights is None
    with pytest.raises(DataError, match="needs ratings"):
        read(stream("user,item\nu,a\n"), min_rating=3)


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ("quantity > 100", {"7"}),
        ("Quantity = 2.5", {"85123A"}),
        ("StockCode = '007'", {"007"}),
        ("CustomerID < 15000 AND Description ILIKE 'caf%'", {"85123A"}),
        ("CustomerID = '17850'", {"007", "7"}),
        ("InvoiceDate >= '2023-02-01' -- recent", {"007"}),
        ("year(InvoiceDate) = 2023 AND Quantity LIKE '12%'", {"7"}),
    ],
)
def test_where(where, items):
    data = read(stream(as_csv()), where=where)
    assert {item for _, item in pairs_of(data)} == items
    assert data.report.rows == 6


@pytest.mark.parametrize("where", ["Colour = 'red'", "1); DROP TABLE x; --", "Quantity >"])
def test_a_bad_condition_lists_the_columns(where):
    with pytest.raises(ConfigError, match='The columns are "CustomerID"'):
        read(stream(as_csv()), where=where)


def test_where_does_not_compare_dates_as_text():
    text, where = as_csv(time="{:%d/%m/%Y}".format), "InvoiceDate >= '2023-02-01'"
    with pytest.raises(ConfigError, match="--time-format"):
        read(stream(text), where=where)
    assert len(read(stream(text), where=where, time_format="%d/%m/%Y")) == 2


def test_the_most_frequent_name_wins():
    text = "user,item,description\n1,a,damaged\n2,a,Mug \n3,a,Mug\n1,b,\n"
    assert names_of(read(stream(text))) == {"a": "Mug", "b": ""}


@pytest.mark.parametrize(
    "catalog",
    [
        "genre,title,stockcode\nx,Unsold,99\nhome,Dish,007\n",
        'id\tname\tgenre\n007\tDish\thome\n7\t\t"kitchen\n',
        "007::Dish::home\n99::Unsold::x\n",
    ],
)
def test_a_catalogue_gives_names_and_the_log_fills_its_gaps(catalog):
    data = read(stream(as_csv()), catalog=stream(catalog))
    assert names_of(data) == {"007": "Dish", "7": "Mug, large", "85123A": 'Café table 12"'}
    assert data.catalog.values(data.catalog.attributes[0], data.items.encode(["007"])) == ["home"]
    assert names_of(data.split()[1]) == {"007": "Dish"}


def test_a_catalogue_of_other_items_is_refused():
    with pytest.raises(DataError, match="No id in the catalogue"):
        read(stream(as_csv()), catalog=stream("id,name\nx,Dish\n"))


@pytest.mark.parametrize(
    "option",
    [{"usr_col": 1}, {"format": "xml"}, {"encoding": "hex"}, {"query": "SELECT 1"}, {"sheet": "a"}],
)
def test_an_option_that_cannot_apply_is_refused(option):
    with pytest.raises(ConfigError):
        read(stream(as_csv()), **option)
