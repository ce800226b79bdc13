"""An interrupted fit goes on from its checkpoint, and ends in the very same model."""

import csv

import pytest
from block_data import LEARNED, blocks, quick, same

from graphcf import ConfigError, LightGCN, ModelFileError
from graphcf.models.model import read_preset
from graphcf.training.checkpoint import Checkpoint
from graphcf.training.trainer import Trainer


class Fits:
    """Fits with one checkpoint file, whose steps are counted."""

    def __init__(self, folder):
        self.path, self.curve = folder / "model.checkpoint", folder / "curve.csv"
        self.steps, self.saved_at, self.stop_at = 0, None, None

    def whole(self, model, train=None, **arguments):
        self.steps = 0
        files = {"checkpoint": self.path, "curve": self.curve}
        return model.fit(train or blocks()[0], threads=2, **files, **arguments)

    def interrupted(self, model, saved_at, **arguments):
        """The step after the checkpoint is lost."""
        self.saved_at, self.stop_at = saved_at, saved_at + 1
        with pytest.raises(KeyboardInterrupt):
            self.whole(model, **arguments)
        self.saved_at = self.stop_at = None

    def scores(self):
        rows = csv.DictReader(self.curve.read_text().splitlines())
        return [(row["run"], row["step"], row["ndcg@20"]) for row in rows]


@pytest.fixture
def fits(monkeypatch, tmp_path):
    fits, step = Fits(tmp_path), Trainer.step

    def counted(trainer):
        loss = step(trainer)
        fits.steps += 1
        if fits.steps == fits.stop_at:
            raise KeyboardInterrupt
        return loss

    monkeypatch.setattr("graphcf.models.model.MOST_TRIALS", 3)
    monkeypatch.setattr(Trainer, "step", counted)
    monkeypatch.setattr(Checkpoint, "is_due", lambda _: fits.steps == fits.saved_at)
    return fits


RECIPES = {name: (name, {"batch_size": 32}) for name in LEARNED} | {
    "lazy": (
        "mf",
        {"objective": "bpr", "batching": "pairs", "batch_size": 8, "epochs": 0.5, "l2": 0.1},
    ),
    "dropout": ("ngcf", {"variant": "code", "batch_size": 256, "message_dropout": 0.3}),
}
RECIPES["lazy"][1].update(lazy_adam=True, l2_on="parameters")


@pytest.mark.parametrize("with_valid", [False, True])
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_resumed_fit_equals_an_unbroken_one(fits, recipe, with_valid):
    name, settings = RECIPES[recipe]
    model, valid = quick(name, **settings), blocks()[1] if with_valid else None
    expected, steps, scores = fits.whole(model, valid=valid), fits.steps, fits.scores()
    first_run = max(int(step) for run, step, _ in scores if run == scores[0][0])
    # In the first trial, at its very end, just after it, and in the last run.
    for saved_at in {min(at, steps - 1) for at in (3, first_run, first_run + 2, steps)}:
        fits.interrupted(model, saved_at, valid=valid)
        resumed = fits.whole(model, valid=valid, resume=True)
        assert fits.steps == steps - saved_at
        assert same(resumed, expected) and resumed.recipe == expected.recipe
        assert fits.scores() == scores


def test_a_preset_resumes_twice(fits):
    model = quick("lightgcn", preset="gowalla-authors", batch_size=128)
    expected, steps = fits.whole(model), fits.steps
    fits.interrupted(model, 5)
    fits.interrupted(model, 6, resume=True)
    assert same(fits.whole(model, resume=True), expected)
    assert fits.steps == steps - 11


def test_a_run_resumes_with_its_own_settings_after_its_preset_is_retuned(fits, monkeypatch):
    before = LightGCN("equations", dim=4, epochs=8)
    whole = fits.whole(before)
    fits.interrupted(before, 3)
    retuned = read_preset("lightgcn", "equations") | {"lr": 0.5}
    monkeypatch.setattr("graphcf.models.model.read_preset", lambda *_: retuned)
    after = LightGCN("equations", dim=4, epochs=8)
    assert same(fits.whole(after, resume=True), whole) and fits.steps == 5
    assert after.settings_for(blocks()[0])["lr"] == 0.5


def test_without_a_checkpoint_resuming_starts_afresh_and_says_so(fits, capsys):
    resumed = fits.whole(quick("mf"), resume=True, progress=True)
    assert "starts afresh" in capsys.readouterr().err
    assert same(resumed, fits.whole(quick("mf")))


@pytest.mark.parametrize(
    ("difference", "settings", "arguments"),
    [
        ("lr", {"lr": 0.123}, {}),
        ("seed", {}, {"seed": 1}),
        ("data", {}, {"train": blocks()[1]}),
        ("validation data", {}, {"valid": blocks()[1]}),
    ],
)
def test_the_checkpoint_of_another_run_is_refused_and_kept(fits, difference, settings, arguments):
    fits.interrupted(quick("mf"), 2)
    before = fits.path.read_bytes()
    with pytest.raises(ConfigError, match=f"differs in: (.*, )?{difference}"):
        fits.whole(quick("mf", **settings), resume=True, **arguments)
    assert fits.path.read_bytes() == before


def test_fixing_a_setting_that_was_being_chosen_makes_it_another_run(fits):
    """The value is the same, but the trials are not, and the checkpoint is from one of them."""
    searching = quick("mf", objective="softmax", batch_size=64)
    fixed = quick(
        "mf", **searching.given, temperature=searching.settings_for(blocks()[0])["temperature"]
    )
    fits.interrupted(searching, 6)
    with pytest.raises(ConfigError, match="differs in"):
        fits.whole(fixed, resume=True)


def test_a_truncated_checkpoint_is_refused(fits):
    fits.interrupted(quick("mf"), 2)
    fits.path.write_bytes(fits.path.read_bytes()[:-9])
    with pytest.raises(ModelFileError, match=r"model\.checkpoint"):
        fits.whole(quick("mf"), resume=True)


def test_a_checkpoint_is_written_when_its_time_comes(monkeypatch, tmp_path):
    monkeypatch.setattr("graphcf.training.checkpoint.SECONDS_BETWEEN", 0)
    checkpoint = Checkpoint(tmp_path / "checkpoint", {})
    assert checkpoint.is_due()
    monkeypatch.setattr("graphcf.training.checkpoint.SECONDS_BETWEEN", 1e6)
    checkpoint.write({}, {"done": 3})
    assert not checkpoint.is_due()
    assert checkpoint.read() == ({}, {"done": 3})
