from types import SimpleNamespace
from unittest import mock

import pytest


@pytest.fixture(autouse=True)
def budget_clock(monkeypatch):
    """Stands still unless a test moves it, so that a busy machine cannot change auto's plan."""
    clock = SimpleNamespace(monotonic=lambda: 1e12)
    monkeypatch.setattr("graphcf.search.budget.clock", clock)
    return clock


@pytest.fixture(autouse=True)
def registries():
    """A test may register a model, a loss or a signal, and the next one does not see it."""
    with (
        mock.patch.dict("graphcf.models.MODELS"),
        mock.patch.dict("graphcf.objectives.registry.OBJECTIVES"),
        mock.patch.dict("graphcf.scoring.base.SIGNALS"),
    ):
        yield


@pytest.fixture(params=[False, True], ids=["interpreted", "compiled"])
def hot(request, monkeypatch):
    """Runs a test with both forms of the loops that are compiled when hot."""
    monkeypatch.setattr("graphcf.core.hot_loops._steps_left", -1 if request.param else float("inf"))
