"""Choosing settings on validation data."""

import numpy as np
import pytest
from block_data import blocks, from_matrix, quick

from graphcf.models.validation import climb
from graphcf.training.loop import Outcome


def ladder(value, rung):
    return value + rung if abs(rung) <= 3 else None


@pytest.mark.parametrize(
    ("peak", "trials", "expected", "used"),
    [
        ((0, 0), 99, {}, 5),
        ((2, -1), 99, {"a": 2, "b": -1}, 7),
        ((-9, 0), 99, {"a": -3}, 7),
        ((3, 3), 3, {"a": 2}, 3),
        ((3, 3), 1, {}, 1),
    ],
)
def test_climbing_ends_at_the_peak_the_ladders_end_or_the_budget(peak, trials, expected, used):
    scores = []

    def trial(changes):
        scores.append(-abs(changes.get("a", 0) - peak[0]) - abs(changes.get("b", 0) - peak[1]))
        return Outcome(scores[-1])

    chosen, best = climb(trial, {"a": 0, "b": 0}, {"a": ladder, "b": ladder}, trials)
    assert (chosen, best.score, len(scores)) == (expected, max(scores), used)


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
