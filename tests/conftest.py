from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def budget_clock(monkeypatch):
    """Stands still unless a test moves it, so that a busy machine cannot change auto's plan."""
    clock = SimpleNamespace(monotonic=lambda: 1e12)
    monkeypatch.setattr("graphcf.search.budget.time", clock)
    return clock
