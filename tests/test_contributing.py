"""A loss, a model and a signal, added from outside the package as examples/ shows."""

import inspect
import runpy

import pytest
from block_data import blocks, shop
from manual import ROOT

import graphcf
from graphcf.backends import open_backend
from graphcf.core.settings import Range, setting
from graphcf.encoders.embedding import Embedding
from graphcf.graph.graph import EVERY_ROW, sides
from graphcf.models import create, register
from graphcf.models.learned import LearnedModel


class ScaledEncoder(Embedding):
    def __init__(self, settings, graph, key):
        super().__init__(settings, graph, key)
        self.scale = settings.scale

    @staticmethod
    def space(settings):
        return {"scale": Range(0.5, 2.0)}

    def forward(self, rows, key=None):
        return sides(self.scale * table for table in self.tables)

    def backward(self, gradient, rows):
        return sides(self.scale * table for table in gradient)._asdict()


class Scaled(LearnedModel):
    scale: float = setting(2.0, "A factor on the embeddings", gt=0)

    name = "scaled"
    _encoder = ScaledEncoder


@pytest.fixture(autouse=True)
def additions():
    register(Scaled)
    for example in "own_loss.py", "own_model.py":
        runpy.run_path(str(ROOT / "examples" / example))


@pytest.mark.parametrize(
    ("name", "given", "tuned"),
    [
        ("lightgcn", ["objective=squared", "dim=8", "epochs=30"], "push"),
        ("scaled", ["dim=8", "epochs=30"], "scale"),
        ("svd", [], "factors"),
        ("svd-with-companions", [], "votes"),
    ],
)
def test_an_addition_works_everywhere(tmp_path, name, given, tuned):
    (train, test), model = shop(), create(name, overrides=given)
    assert tuned in inspect.signature(type(model)).parameters
    fitted = model.fit(train, threads=1)
    ours, plain = (graphcf.evaluate(m, test) for m in (fitted, graphcf.Popular().fit(train)))
    assert ours["ndcg@20"] > 1.5 * plain["ndcg@20"]

    fitted.save(tmp_path / "model")
    loaded = graphcf.load(tmp_path / "model")
    assert list(loaded.recommend_all(3)) == list(fitted.recommend_all(3))
    user, item, *_ = loaded.recommend_all(1)[0]
    assert len(loaded.explain(user, item))
    assert len(loaded.recommend(history=[item], k=3)) == 3

    updated = graphcf.update(loaded, test, threads=1)
    assert len(updated.data) > len(train) and len(updated.recommend(user))

    result = graphcf.tune(train, model, trials=2, threads=1, out=tmp_path / "best.toml")
    assert [trial.state for trial in result.trials] == ["complete"] * 2
    assert tuned in result.best.drawn
    assert create(config=tmp_path / "best.toml").settings_for(train) == result.settings

    blend = graphcf.Auto(parts=[{"model": name} | model.given, {"model": "filter"}])
    assert len(blend.fit(train, threads=1).recommend(user))


def test_the_examples_loss_has_the_gradient_of_its_value():
    model = graphcf.MF(objective="squared", dim=3, init="normal", push=0.7)
    trainer = model.trainer(blocks()[0], open_backend(threads=1))
    sample, vectors = trainer.objective.sample(trainer.batches.at(0), 0, 0), trainer.encoder.tables
    gradient = trainer.graph.tables(3)
    sample.loss(vectors, gradient, EVERY_ROW)
    ahead, behind = (
        sample.loss(
            sides(v + step * g for v, g in zip(vectors, gradient, strict=True)),
            trainer.graph.tables(3),
            EVERY_ROW,
        )
        for step in (1e-3, -1e-3)
    )
    assert (ahead - behind) / 2e-3 == pytest.approx(sum((g**2).sum() for g in gradient), rel=0.01)
