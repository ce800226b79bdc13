import re

import graphcf
from graphcf.io.synthetic import shop_log


def test_every_model_clearly_beats_popularity(cli, snapshot):
    shown = cli("demo --save-log orders.csv").stdout
    recall = {name: float(value) for name, value in re.findall(r"(?m)^(\w+) +(0\.\d+)", shown)}
    assert list(recall) == ["Popular", "NGCF", "LightGCN", "UltraGCN"]
    assert min(list(recall.values())[1:]) > 2 * recall["Popular"]
    assert "synthetic" in shown
    assert [path.name for path in snapshot()] == ["orders.csv"]

    history, recommended = (re.findall(r"P\d+", part) for part in shown.split("recommends"))
    assert history and len(recommended) == 10
    assert not set(history) & set(recommended)
    data = graphcf.read("orders.csv")
    assert all(name in shown for name in data.catalog.names(data.items.encode(recommended)))


def test_the_log_follows_its_seed():
    assert shop_log(20, seed=1) == shop_log(20, seed=1) != shop_log(20, seed=2)
