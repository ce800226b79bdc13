"""Whole fits, updates and lists on a torch device, against the CPU's."""

import numpy as np
import pytest
from block_data import blocks, quick, shop
from devices import TORCH_DEVICES

import graphcf
from graphcf.models import MODELS
from graphcf.training.trainer import Trainer

pytestmark = pytest.mark.parametrize("device", TORCH_DEVICES)


def assert_same_scores(ours, theirs, **options):
    """Rounding may swap items whose scores are nearly equal."""
    scores = ours.recommend_all(5, **options), theirs.recommend_all(5)
    np.testing.assert_allclose(*(each.columns["score"] for each in scores), rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"auto"}))
def test_every_model_fits_ranks_and_updates_as_on_the_cpu(name, device):
    (train, later), model = shop(120), quick(name, stop_at=1)
    ours, theirs = (model.fit(train, device=each, threads=1) for each in (device, "cpu"))
    assert_same_scores(ours, theirs, device=device)
    assert_same_scores(graphcf.update(ours, later, device=device), graphcf.update(theirs, later))


def test_auto_is_as_good_as_on_the_cpu(device):
    if device != "cuda":
        pytest.skip("slow, and it runs no code of its own on the device")
    train, test = blocks()
    model = graphcf.Auto().fit(train, device=device, threads=1)
    assert graphcf.evaluate(model, test, k=1)["recall@1"] == 1


@pytest.mark.parametrize("moves", [False, True])
def test_a_replayed_run_resumes_on_either_device(device, moves, tmp_path, monkeypatch):
    model = graphcf.NGCF(
        preset="gowalla-authors", dim=4, layers=1, batch_size=64, epochs=6, lr=0.01
    )
    train, options = blocks()[0], {"checkpoint": tmp_path / "checkpoint", "threads": 1}
    whole, step, taken = model.fit(train, threads=1), Trainer.step, []

    def interrupted(trainer):
        taken.append(trainer.done)
        if len(taken) == 20:
            raise KeyboardInterrupt
        return step(trainer)

    monkeypatch.setattr("graphcf.training.checkpoint.Checkpoint.is_due", lambda _: True)
    monkeypatch.setattr(Trainer, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(train, device=device, **options)
    resumed = model.fit(train, device="cpu" if moves else device, resume=True, **options)
    assert taken[20] > 10
    assert_same_scores(resumed, whole)
