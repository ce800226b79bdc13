"""A blend is the weighted sum of any list of signals, those from outside the package too."""

import numpy as np
import pytest
import scipy.sparse
from toy_models import interactions

import graphcf
from graphcf import ConfigError, ModelFileError, Recommender
from graphcf.backends.protocol import Sparse
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.scoring import (
    Blend,
    ItemBias,
    ItemTable,
    Repeats,
    Shares,
    Signal,
    UserBatch,
    Vectors,
    Weighted,
    base,
    register,
)
from graphcf.training.loop import Trained

USERS, ITEMS = 70, 30  # more users than one block of scores holds, once that is narrowed


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    histories = {user: rng.choice(ITEMS, 2 + user % 6, replace=False) for user in range(USERS)}
    return interactions(histories)


def model_of(data, signal):
    return Recommender.from_training(data, signal, {}, {"model": "toy"}, repeats=True)


def all_scores(model, users=range(USERS), **options):
    rows, table = model.recommend(users, ITEMS, **options), np.zeros((USERS, ITEMS))
    table[rows["user"], rows["item"]] = rows["score"]
    return table[list(users)]


def random_terms(data, seed):
    """Two tables and two vector models, each with the plain matrix of its scores."""
    rng, own = np.random.default_rng(seed), data.pairs.to_scipy(np.ones(len(data))).toarray()
    for _ in range(2):
        dense = (rng.normal(size=(ITEMS, ITEMS)) * (rng.random((ITEMS, ITEMS)) < 0.4)).astype("f4")
        matrix = scipy.sparse.csr_array(dense)
        entries = Sparse(matrix.indptr.astype(np.int64), matrix.indices, matrix.data)
        yield ItemTable(entries, EdgeWeights(), np.ones(ITEMS, "f4")), own @ dense
    for width in 3, 5:
        users, items = rng.normal(size=(USERS, width)), rng.normal(size=(ITEMS, width))
        yield Vectors(users, items), users @ items.T
    yield ItemBias(bias := rng.normal(size=ITEMS)), bias + 0 * own
    yield Repeats(seen=2), 2 * own


@pytest.mark.parametrize("seed", range(6))
def test_a_blend_is_the_weighted_sum_of_its_parts(data, seed, tmp_path, monkeypatch):
    monkeypatch.setattr("graphcf.backends.rows._BLOCK_SCORES", 1)
    rng = np.random.default_rng(seed)
    parts = list(random_terms(data, seed))[: 6 if seed % 2 else 4]
    if seed >= 2:  # as `auto` has its tables
        for at, (table, x) in enumerate(parts[:2]):
            root_mean_square = np.sqrt(np.square(x).mean(1, keepdims=True))
            parts[at] = table.standardized().signal, np.sign(x) * (abs(x) / root_mean_square) ** 0.5
    parts = [(*parts[at], rng.normal()) for at in rng.permutation(len(parts))]
    terms = [Weighted(signal, weight) for signal, _, weight in parts]
    if seed >= 4:
        terms = [Weighted(Blend(Weighted(s, w / 2) for s, w in terms[:3]), 2), *terms[3:]]
    expected = sum(weight * scores for _, scores, weight in parts)
    (model := model_of(data, Blend(terms))).save(tmp_path / "model")
    for each in model, graphcf.load(tmp_path / "model"):
        np.testing.assert_allclose(all_scores(each), expected, atol=1e-4)
        np.testing.assert_allclose(all_scores(each, [5]), expected[[5]], atol=1e-4)
        for item in range(0, ITEMS, 7):
            assert each.explain(5, item).total == pytest.approx(expected[5, item], abs=1e-4)


def test_a_blends_reasons_are_the_weighted_sum_of_its_parts_reasons(data, tmp_path):
    def reasons(model):
        user = UserBatch(data, np.array([5], "i4"))
        return model.scorer.explain(user, 3).values

    first, second, *vectors = [signal for signal, _ in random_terms(data, 0)][:4]
    vectors = [Weighted(vectors[0], 0.3), Weighted(vectors[1], 1.5)]
    model_of(data, Blend([Weighted(first, 2), Weighted(second, -1), *vectors])).save(tmp_path / "m")
    blend = graphcf.load(tmp_path / "m")
    # The vectors are folded in side by side, so their share is that of the two together.
    expected = sum(
        weight * reasons(model_of(data, signal))
        for signal, weight in ((first, 2), (second, -1), (Blend(vectors), 1))
    )
    rows, own = blend.explain(5, 3, 99), data.pairs.take(np.array([5])).indices
    assert dict(zip(rows["id"], rows["score"], strict=True)) == pytest.approx(
        {item: value for item, value in zip(own, expected, strict=True) if value > 0}, abs=1e-5
    )
    assert len(rows) and not rows.exact


class NextItem(Signal):
    """The item that usually follows the newest one of a request's history."""

    kind, description = "next item", "the usual next item"

    def __init__(self, successors):
        self.successors = successors

    def add_scores(self, backend, users, weight, out):
        if fresh := users.fresh:
            (columns,) = fresh.sizes.nonzero()
            out[self.successors[fresh.items[fresh.indptr[columns + 1] - 1]], columns] += weight

    def explain(self, user, item):
        last = user.fresh.items[-1] if user.fresh else -1
        values = (user.pairs.indices == last) * float(self.successors[last] == item)
        return Shares(values, "It follows the newest item.", True)

    def check(self, pairs):
        if self.successors.shape != (pairs.n_items,) or self.successors.max() >= pairs.n_items:
            raise ValueError("the successors do not fit")

    def to_arrays(self):
        return {"successors": self.successors}

    @classmethod
    def from_arrays(cls, arrays):
        return cls(arrays["successors"])


class PopularOrNext(graphcf.Popular):
    name = "popular-or-next"

    def _fit(self, job):
        following = NextItem((np.arange(ITEMS) + 1) % ITEMS)
        return Trained(Blend([Weighted(super()._fit(job).scorer), Weighted(following, 100)]))


def test_a_signal_from_outside_the_package_works_everywhere(data, tmp_path, monkeypatch):
    fitted, model = graphcf.Popular().fit(data), PopularOrNext().fit(data)
    with pytest.raises(ConfigError, match="register"):
        model.save(tmp_path / "model")
    with monkeypatch.context() as patch:
        patch.setattr(base, "SIGNALS", dict(base.SIGNALS))
        register(NextItem)
        model.save(tmp_path / "model")
        loaded = graphcf.load(tmp_path / "model")
    with pytest.raises(ModelFileError, match="'next item'"):
        graphcf.load(tmp_path / "model")

    # The order of a history reaches it, alone and in a batch.
    histories = {"a": [20, 3, 11], "b": [11, 3, 20], "c": [3, 20, 11, 3]}
    assert loaded.recommend(history=histories, k=1)["item"] == [12, 21, 4]
    assert [loaded.recommend(history=h)[0].item for h in histories.values()] == [12, 21, 4]
    assert loaded.recommend_all()["item"] == fitted.recommend_all()["item"]
    reasons = loaded.explain(None, 12, history=histories["a"])
    assert reasons[0].id == 11 and "newest" in reasons.method and reasons.total > 90
    with pytest.raises(ConfigError, match="the usual next item"):
        loaded.with_index()
