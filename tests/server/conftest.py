from dataclasses import replace

import pytest
from block_data import shop
from servers import Server
from toy_models import all_ids, ranking_in_order
from trained_models import untrained

import graphcf
from graphcf.data.catalog import Catalog
from graphcf.data.ids import IdMap


@pytest.fixture(scope="package")
def shop_server(tmp_path_factory):
    """One worker and no token, on a blend with a catalogue, a new item and a blocked one."""
    folder, data = tmp_path_factory.mktemp("shop"), shop()[0]
    indices = range(len(data.items))
    names = data.catalog.names(indices)
    names[:2] = "<script>", "<img src=x onerror=alert(1)><script>alert(2)</script>"
    attributes = {
        "range": [name.split()[0] for name in names],
        "price": [str(index % 50) for index in indices],
    }
    data = replace(data, catalog=Catalog.from_columns(names, attributes))
    new = Catalog.from_columns(["Zephyr Teapot"], {"range": ["Nordic"], "price": ["7"]})
    data = data.with_catalog(IdMap.factorize(["NEW"])[0], new)
    graphcf.update(untrained("blend").fit(data, threads=1), block=["P400"]).save(folder / "model")
    with Server(folder, "serve", "model", "--port", "0") as server:
        server.model = graphcf.load(folder / "model")
        server.items = all_ids(data.items)
        yield server


@pytest.fixture(scope="package")
def toy():
    """Models with integer ids that rank in a given order. User 1 has the first item only."""
    big = 2**62 + 1  # not a JavaScript number
    histories = {1: [10], 2: [10, 20, 30, big], big: [20]}
    return lambda *order: ranking_in_order(histories, order)


@pytest.fixture(scope="package")
def team_server(tmp_path_factory, toy):
    """Two workers, a token and an access log."""
    folder = tmp_path_factory.mktemp("team")
    toy(20, 30).save(folder / "model")
    arguments = "serve", "model", "--port", "0", "--workers", "2", "--access-log"
    with Server(folder, *arguments, token="open-sesame") as server:
        yield server
