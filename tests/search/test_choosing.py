"""Choosing settings on validation data."""

import numpy as np
import pytest
from block_data import blocks, from_matrix, quick

from graphcf.models.validation import climb, scaled
from graphcf.training.loop import Outcome

START = {"a": 1, "b": 1, "c": 10}
KNOBS = [scaled(START, ["a"], 2), scaled(START, ["b", "c"], 2)]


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
def test_climbing_ends_at_the_peak_or_with_the_budget(peak, trials, expected, used):
    scores = []

    def trial(changes):
        tried = START | changes
        scores.append(-abs(tried["a"] - peak[0]) - abs(tried["b"] - peak[1]))
        return Outcome(scores[-1])

    chosen, best = climb(trial, KNOBS, lambda made: made < trials)
    assert (chosen, best.score, len(scores)) == (expected, max(scores), used)


def test_an_equal_score_does_not_move_a_setting():
    assert climb(lambda _: Outcome(0.5), KNOBS, lambda _: True)[0] == {}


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
