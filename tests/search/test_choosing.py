"""Choosing settings on validation data."""

import numpy as np
import pytest
from block_data import blocks, from_matrix, quick

from graphcf.core.settings import setting
from graphcf.models import Popular


class Hill(Popular):
    """A model with two axes, to which a test gives its scores."""

    a: float = setting(1.0, "One axis", le=10)
    b: float = setting(1.0, "Another")
    c: float = setting(10.0, "Moves with b")

    def _validates(self, job):
        return True

    def _axes(self, held_out):
        return [self._scaled(["a"], 2), self._scaled(["b", "c"], 2)]


def climbed(monkeypatch, score, trials):
    """The settings that moved, and the number of trials."""
    tried, fit = [], Hill._fit
    monkeypatch.setattr(Hill, "_fit", lambda self, job: tried.append(self) or fit(self, job))
    monkeypatch.setattr("graphcf.search.holdout.HeldOut.score", lambda *_: score(tried[-1]))
    monkeypatch.setattr("graphcf.models.model.MOST_TRIALS", trials)
    start, end = Hill().settings_for(blocks()[0]), Hill().fit(blocks()[0])
    return {k: v for k, v in end.recipe["settings"].items() if v != start[k]}, len(tried) - 1


@pytest.mark.parametrize(
    ("peak", "trials", "expected", "used"),
    [
        ((1, 1), 99, {}, 5),
        ((2, 0.5), 99, {"a": 2, "b": 0.5, "c": 5}, 6),
        ((0.25, 1), 4, {"a": 0.25}, 4),
        ((8, 8), 3, {"a": 4}, 3),
        ((8, 8), 1, {}, 1),
    ],
)
def test_climbing_ends_at_the_peak_or_with_the_budget(monkeypatch, peak, trials, expected, used):
    def score(model):
        return -abs(model.a - peak[0]) - abs(model.b - peak[1])

    assert climbed(monkeypatch, score, trials) == (expected, used)


def test_an_equal_score_does_not_move_a_setting(monkeypatch):
    assert climbed(monkeypatch, lambda _: 0.5, 99)[0] == {}


def test_a_climb_stays_within_a_settings_range(monkeypatch):
    monkeypatch.setattr(Hill, "_axes", lambda self, _: [self._scaled(["a"], 3)])
    assert climbed(monkeypatch, lambda model: model.a, 99) == ({"a": 9}, 3)


@pytest.mark.parametrize("fixed", [False, True])
def test_only_settings_left_open_are_tried(capsys, fixed):
    given = {"temperature": 7} if fixed else {}
    model = quick("mf", objective="softmax", **given).fit(blocks()[0], progress=True)
    assert ("trying temperature" in capsys.readouterr().err) != fixed
    assert model.recipe["settings"] == model.recipe["settings"] | given


def test_with_too_few_users_to_validate_on_the_defaults_stand(capsys):
    model, data = quick("mf"), from_matrix(np.tril(np.ones((8, 8))))
    assert model.fit(data, progress=True).recipe["settings"] == model.settings_for(data)
    assert "too little data" in capsys.readouterr().err
