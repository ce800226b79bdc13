"""Which rows are likings, which count against their item, and which say nothing."""

import json

import pytest
import scipy.sparse
from logs import pairs_of, stream

from graphcf import read
from graphcf.core.errors import DataError


def items_of(data):
    """The items that are learned from, and those that are avoided."""
    events = data.events()
    avoided = [] if events.avoided is None else data.all_items.decode(events.items[events.avoided])
    return {item for _, item in pairs_of(data)}, set(avoided)


def log(header, *cells):
    """The user `u` has the items a, b and so on."""
    rows = [f"u,{item},{cell}" for item, cell in zip("abcdefgh", cells, strict=False)]
    return stream("\n".join([f"user,item,{header}", *rows]))


def test_low_and_negative_ratings_are_avoided():
    data = read(log("rating", 5, 1, -1, ""), min_rating=4)
    assert items_of(data) == ({"a"}, {"b", "c"})
    assert data.report.skipped == {"no rating": 1, "rated below 4": 2}
    assert items_of(read(log("rating", 5, 0, -1))) == ({"a", "b"}, {"c"})
    assert items_of(read(log("rating", 1, 0))) == ({"a"}, {"b"})
    assert items_of(read(log("weight", 1, -1))) == ({"a"}, {"b"})
    assert items_of(read(log("rating,n", "5,2", "-1,2"), weight_col="n")) == ({"a"}, {"b"})
    assert items_of(read(log("rating", 5, -1), weight_col="none")) == ({"a", "b"}, set())


def test_a_minimum_on_counts_leaves_them_counts():
    data = read(stream("user,item,n\nu,a,2\nu,a,3\nu,b,1\n"), weight_col="n", min_rating=2)
    assert (data.pairs.weights.tolist(), items_of(data)) == ([5], ({"a"}, {"b"}))


def test_returns_are_only_skipped():
    assert items_of(read(log("qty", 1, -1))) == ({"a"}, set())
    assert items_of(read(log("amount", 9, -9), weight_col="amount")) == ({"a"}, set())
    assert items_of(read(log("event", "purchase", "return"))) == ({"a"}, set())


def test_negative_cells_of_a_matrix_are_avoided():
    matrix = scipy.sparse.csr_array([[5, 2, -1, 0]])
    assert items_of(read(matrix)) == ({0, 1}, {2})
    assert items_of(read(matrix, min_rating=4)) == ({0}, {1, 2})


@pytest.mark.parametrize("answers", ["1 0", "1.0 0.0", "Yes No", "true FALSE", "t f", "Y N"])
@pytest.mark.parametrize(
    ("name", "avoided"),
    [("like", {"b"}), ("Recommended IND", {"b"}), ("is_click", set()), ("label", set())],
)
def test_a_no_is_not_a_liking(name, avoided, answers):
    data = read(log(name, *answers.split()))
    assert items_of(data) == ({"a"}, avoided)
    assert sum(data.report.skipped.values()) == 1


@pytest.mark.parametrize(
    ("header", "cells", "liked", "avoided"),
    [
        ("clicked,purchased", "1,0 0,0 1,1", "ac", ""),
        ("is_click,is_like,is_hate", "1,0,0 0,0,0 1,0,1", "a", "c"),
        ("rating,recommended", "5,yes 4,no", "a", "b"),
        ("is_click,page", "1,x ,x 1,x", "ac", ""),
        ("clicks", "3 0 1", "ac", ""),
        ("disliked", "0 1", "a", "b"),
        ("vote", "1 -1", "a", "b"),
        ("thumbs", "up down", "a", "b"),
        ("verified_purchase", "true false", "ab", ""),
    ],
)
def test_several_kinds_of_answer(header, cells, liked, avoided):
    assert items_of(read(log(header, *cells.split()))) == (set(liked), set(avoided))


def test_typed_booleans():
    rows = ({"user": "u", "item": item, "liked": item == "a"} for item in "ab")
    assert items_of(read(stream("\n".join(map(json.dumps, rows))))) == ({"a"}, {"b"})


def test_types_are_told_by_their_words():
    against = "dislike|DISLIKED|remove_from_cart|removeFromCart|Product Removed|cart-remove|unlike"
    against += (
        "|hide|refund|thumbs down|THUMBSDOWN|not_interested|downvote|unfavorite|Not Recommended"
    )
    neutral = "impression|ad_impression|view_item_list|no_click|returned"
    liked = "like|view|addtocart|purchase|download|scroll_down|view_report|notify|unlock|4|"
    types = f"{against}|{neutral}|{liked}".split("|")
    data = read(stream("user,item,event_type\n" + "".join(f"u,i{t},{t}\n" for t in types)))
    assert items_of(data) == tuple({f"i{t}" for t in each.split("|")} for each in (liked, against))
    assert data.report.events == dict.fromkeys(types, 1)
    events = data.events()
    assert [f"i{events.type_names[t]}" for t in events.types] == data.all_items.decode(events.items)


def test_a_column_of_types_is_told_by_its_values():
    assert items_of(read(log("what", "view", "view", "dislike"))) == ({"a", "b"}, {"c"})
    assert items_of(read(stream("u,view,a\nu,view,b\nu,dislike,c\n"))) == ({"a", "b"}, {"c"})
    assert read(log("type", "Movie", "Show", "Show")).events().types is None
    assert len(read(log("event", "view", "dislike"), event_col="none")) == 2


def test_types_can_be_avoided_by_hand():
    data = read(log("kind", "A", "Sent Back", 2), event_col="kind", avoid=["sent_back", 2, "x"])
    assert items_of(data) == ({"a"}, {"b", "c"})
    assert "No event has the type 'x'" in data.report.notes[-1]
    assert items_of(read(log("event", "view", "cart"), avoid="cart")) == ({"a"}, {"b"})
    with pytest.raises(DataError, match=r"--avoid needs event types.*--event-col"):
        read(log("n", 1), avoid="cart")


def test_too_many_types_are_refused():
    text = "user,item,kind\n" + "".join(f"u,a,k{n}\n" for n in range(300))
    with pytest.raises(DataError, match="300 different values"):
        read(stream(text), event_col="kind")


def test_the_value_of_an_event_is_a_rating():
    data = read(log("EVENT_VALUE,EVENT_TYPE", "9,RATING", "1,RATING"), min_rating=5)
    assert items_of(data) == ({"a"}, {"b"})


def test_a_log_of_dislikes_alone_has_no_pairs():
    data = read(log("event", "dislike"), min_degree=None)
    assert (len(data), items_of(data)) == (0, (set(), {"a"}))


def test_baskets():
    assert read(log("order_id", "o1", "o1", "o2", "NULL")).events().baskets.tolist() == [
        0,
        0,
        1,
        -1,
    ]
    assert read(log("trip", 5, 6), basket_col="trip").events().baskets.tolist() == [0, 1]
    assert read(log("order_id", 1, 1), basket_col="none").events().baskets is None


@pytest.mark.parametrize("text", ["user,item\nu,c\nu,a\nu,c\nu,e\nu,b\n", "u c a c e b\nv d\n"])
def test_rows_in_order_keep_it(text):
    data = read(stream(text), in_order=True)
    assert data.events().ordered
    assert data.all_items.decode(data.events().items[:5]) == list("caceb")
