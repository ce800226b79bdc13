from types import SimpleNamespace
from unittest import mock

import pytest


@pytest.fixture(autouse=True)
def budget_clock(monkeypatch):
    """Stands still unless a test moves it, so that a busy machine cannot change auto's plan."""
    clock = SimpleNamespace(monotonic=lambda: 1e12)
    monkeypatch.setattr("graphcf.search.budget.time", clock)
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
