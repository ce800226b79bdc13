import pytest
from cli.conftest import cli, snapshot  # noqa: F401

import graphcf
from graphcf.io.synthetic import shop_log
from graphcf.io.writing import write_rows


@pytest.fixture(scope="session")
def orders(tmp_path_factory):
    """A small log with times, names and repeats."""
    path = tmp_path_factory.mktemp("shop") / "orders.csv"
    write_rows([shop_log(100)], path)
    return path


@pytest.fixture(scope="session")
def shop(orders):
    return graphcf.read(orders)
