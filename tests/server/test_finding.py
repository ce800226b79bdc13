"""Searching names and attribute values."""

import random
from dataclasses import replace

import pytest
from toy_models import ranking_in_order

from graphcf.data.catalog import Catalog
from graphcf.data.ids import IdMap
from graphcf.server import finding

NAMES = [  # the popular first
    "Sherlock Holmes",
    "Death Becomes Her",
    "Wallace & Gromit",
    "Spider-Man 2 (2004)",
    "Spider-Man (2002)",
    "Ocean's Eleven",
    "Amélie",
    "Her (2013)",
    "WALL·E (2008)",
    "Two\nlines",
    "千と千尋の神隠し",
]


def finder_of(names):
    ids = [f"i{n}" for n in range(len(names))]
    histories = {f"u{n}": ids[: n + 1] for n in range(len(ids))}
    model = ranking_in_order(histories, ids, dict(zip(ids, names, strict=True)))
    return finding.Finder(model.pipeline), model


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("her", [7, 1, 0]),
        ("wall-e", [8, 2]),
        ("spiderman", [4, 3]),
        ("man spider", [3, 4]),
        ("Spider-Man (2002)", [4]),
        ("ocean’s eleven", [5]),
        ("AMELIE", [6]),
        ("two lines", [9]),
        ("神隠", [10]),
        ("i1", [1, 10]),
        ("?!", []),
        (" ", range(11)),
    ],
)
def test_punctuation_does_not_matter_and_exact_names_come_first(text, expected):
    finder, model = finder_of(NAMES)
    assert model.data.catalog.names(finder.items(text, 20)) == [NAMES[at] for at in expected]


def test_search_finds_what_a_plain_scan_does_across_blocks(monkeypatch):
    monkeypatch.setattr(finding, "_BLOCK", 7)
    draw = random.Random(0)

    def words(count):
        return ["".join(draw.choices("abc", k=draw.randint(2, 4))) for _ in range(count)]

    names = [" ".join(words(3)) for _ in range(60)]
    finder, model = finder_of(names)
    for query in (words(draw.randint(1, 2)) for _ in range(100)):
        found = model.data.catalog.names(finder.items(" ".join(query), 99))
        matches = [name for name in names if all(word in name for word in query)]
        assert found == sorted(matches, key=lambda name: not set(query) <= set(name.split()))


def test_new_items_and_values_are_found():
    _, model = finder_of(["Red mug", "Blue mug"])
    ids = IdMap.factorize(["i0", "i1", "i2"])[0]
    tags = {"tags": ["Tea-time| Gift", "Gift|Gift", ""]}
    data = model.data.with_catalog(ids, Catalog.from_columns(["", "", "Green mug"], tags))
    finder = finding.Finder(replace(model.pipeline, data=data))
    assert finder.items("mug", 9) == [0, 1, 2]
    assert finder.items("mug", 9, new_only=True) == finder.items("", 9, new_only=True) == [2]
    assert list(finder.values("tags", "")) == [("Gift", 2), ("Tea-time", 1)]
    assert list(finder.values("tags", "teat")) == [("Tea-time", 1)]
