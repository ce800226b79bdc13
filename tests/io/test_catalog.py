import json
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from logs import stream

import graphcf
from graphcf.data.catalog import Catalog
from graphcf.data.report import ReadReport
from graphcf.io.catalog import with_catalog
from graphcf.io.options import ReadOptions

LOG = "user,item\na,p0\nb,p1\nb,p2\nc,p3\n"
TAGS = {"p0": ["Toys"], "p1": ["Toys", "Sale"], "p2": ["Sale", "Books"], "p3": []}
RECORDS = [{"item_id": item, "title": item.upper(), "tags": tags} for item, tags in TAGS.items()]


def read(catalog):
    return graphcf.read(stream(LOG), catalog=stream(catalog) if type(catalog) is str else catalog)


def column(data, name):
    everything = np.arange(len(data.all_items))
    cells = data.catalog.values(name, everything)
    return dict(zip(data.all_items.decode(everything), cells, strict=True))


def offered(data, rule):
    return set(graphcf.Popular().fit(data).recommend("nobody", filters=rule).columns["item"])


def spelled(spell):
    return pd.DataFrame(RECORDS).assign(tags=list(map(spell, TAGS.values()))).to_csv(index=False)


@pytest.mark.parametrize(
    "catalog",
    [
        "\n".join(map(json.dumps, RECORDS)),
        "\n".join(json.dumps(record | {"tags": [record["tags"]]}) for record in RECORDS),
        pl.DataFrame(RECORDS),
        pd.DataFrame(RECORDS),
        pd.DataFrame(RECORDS).explode("tags"),
        pd.concat([pd.DataFrame(RECORDS).explode("tags")] * 2).to_csv(index=False),
        *map(spelled, [json.dumps, repr, "|".join, ", ".join, ";".join]),
    ],
)
def test_an_attribute_may_have_several_values(catalog):
    data = read(catalog)
    assert column(data, "tags") == {item: "|".join(tags) for item, tags in TAGS.items()}
    assert column(data, "name") == {item: item.upper() for item in TAGS}
    assert offered(data, "tags!=Sale") == {"p0", "p3"}


def test_recbole_sequences_are_values_but_a_title_is_whole():
    data = read(
        "item_id:token\tmovie_title:token_seq\tclass:token_seq\np0\tToy Story\tAnimation Comedy\n"
    )
    assert column(data, "name")["p0"] == "Toy Story"
    assert column(data, "class")["p0"] == "Animation|Comedy"
    assert offered(data, "class=Comedy") == {"p0"}


def test_fields_of_records_are_attributes():
    record = {"sku": "p0", "brand": {"name": "Acme"}, "genres": [{"name": "A"}, {"name": "B"}]}
    data = read(json.dumps(record))
    assert [column(data, name)["p0"] for name in data.catalog.columns] == ["Acme", "A|B"]


def test_prose_and_numbers_stay_whole():
    data = read('id,name,price,details\np0,A,"1,2","Big, red"\np1,B,"2,1","Small, blue"\n')
    assert (column(data, "price")["p0"], column(data, "details")["p0"]) == ("1,2", "Big, red")


@pytest.mark.parametrize(
    ("catalog", "name"),
    [
        ("ITEM_ID,GENRE,YEAR\np0,Drama,1995\np1,Comedy|Drama,2001\np2,Action,2003\n", "GENRE"),
        ("id,mood\np0,Drama\np1,Drama\np2,Calm\np3,Calm\n", "mood"),
    ],
)
def test_an_attribute_is_not_taken_for_the_name(catalog, name):
    data = read(catalog)
    assert not any(data.catalog.names(np.arange(4)))
    assert offered(data, f"{name}=Drama") == {"p0", "p1"}


def test_the_name_can_be_filtered_and_its_header_is_stored():
    data = read("id,Titel\np0,Krug\np1,Tasse\n")
    assert Catalog.from_arrays(data.catalog.to_arrays()).columns == ["Titel", "name"]
    assert offered(data, "Titel=Krug") == offered(data, "name=Krug") == {"p0"}


def test_a_later_catalogue_is_taken_up_whole():
    data = replace(read("id,name,stock,colour\np0,Mug,5,red\np1,Cup,2,blue\n"), report=ReadReport())
    data = with_catalog(data, stream("id,stock\np0,0\nnew,7\n"), ReadOptions())
    assert column(data, "stock") == {"p0": "0", "p1": "2", "p2": "", "p3": "", "new": "7"}
    assert (column(data, "name")["p0"], column(data, "colour")["p0"]) == ("Mug", "red")
    assert len(data.items) == 4


def test_rows_of_one_id_are_joined_as_a_plain_loop_would():
    draw = random.Random(0)
    rows = [
        (f"p{draw.randrange(3000)}", draw.choice(["", "é", "B"]), draw.choice(["", *"vwxyz"]))
        for _ in range(9000)
    ] + [(item, "", "") for item in TAGS]
    names, tags = {}, {}
    for item, name, tag in rows:
        names[item] = names.get(item) or name
        tags.setdefault(item, {})[tag] = None
    data = read(pl.DataFrame(rows, ["id", "name", "tag"], orient="row"))
    assert column(data, "name") == names
    assert column(data, "tag") == {
        item: "|".join(filter(None, found)) for item, found in tags.items()
    }
