import re

import graphcf
from graphcf.io.synthetic import shop_catalog, shop_events

SCREEN = 40, 110


def test_the_demo_shows_sensible_lists_on_one_screen(cli, snapshot):
    shown = cli("demo --save-log orders.csv --threads 1").stdout
    assert "synthetic" in shown
    assert shown.count("\n") <= SCREEN[0] and max(map(len, shown.splitlines())) <= SCREEN[1]
    assert [path.name for path in snapshot()] == ["orders.csv"]
    assert graphcf.read("orders.csv").type_names == ("purchase", "view")

    recall = {name: float(value) for name, value in re.findall(r"(?m)^(\w.*?) +(0\.\d+)", shown)}
    popular, *learned, with_ranker = recall.values()
    assert list(recall) == ["Popular", "NGCF", "LightGCN", "UltraGCN", "LightGCN + ranker"]
    assert 2 * popular < min(learned) and max(learned) < with_ranker

    catalog = shop_catalog()
    aisles = dict(zip(catalog["product_name"], catalog["aisle"], strict=True))
    customer, cart, new = shown.split("\n\n")[-4:-1]
    own, with_cart = (re.findall(r"(?m)^  \d\. (.*?)  ", part) for part in (customer, cart))
    assert len(own) == 3 and re.findall(r"view +(.*)", customer)[0] in own
    assert not set(re.findall(r"purchase +(.*)", customer)) & set(own)
    assert [aisles[name] for name in with_cart] == ["Tea"] * 3
    assert not {"Copper Teapot", "Copper Tea Caddy"} & set(with_cart)
    similar = re.findall(r"like it: +(.*)", new)[0].split(", ")
    assert [aisles[name] for name in similar] == ["Pets"] * 3


def test_the_log_follows_its_seed():
    assert shop_events(20, seed=1) == shop_events(20, seed=1) != shop_events(20, seed=2)
