"""What only large graphs meet, on small ones."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from block_data import at_one_moment, blocks, quick
from toy_models import interactions

import graphcf
from graphcf import ConfigError, TrainingError
from graphcf.backends.cpu.backend import CpuBackend
from graphcf.backends.protocol import Sparse
from graphcf.graph.shape import Shape
from graphcf.models import learned
from graphcf.training.memory import LIMIT_VARIABLE

PLANTED = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/scale/planted.py"))


@pytest.mark.parametrize("name", ["lightgcn", "ngcf", "ultragcn"])
def test_a_job_that_cannot_fit_is_refused_with_a_size_that_does(name, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "0.0003")
    with pytest.raises(TrainingError, match=r"and 0\.0003 GB is free") as refusal:
        quick(name, dim=256).fit(blocks()[0])
    dim = int(re.search(r"fit with dim=(\d+)", str(refusal.value))[1])
    quick(name, dim=dim).fit(blocks()[0])
    with pytest.raises(TrainingError):
        quick(name, dim=dim + 1).fit(blocks()[0])


def test_the_machines_own_memory_counts_unless_a_limit_is_given(monkeypatch):
    data = graphcf.read(scipy.sparse.eye(200_000, format="csr"))
    with pytest.raises(TrainingError, match="Training needs about"):
        graphcf.NGCF(dim=4096, layers=60, stop_at=1).fit(data)
    monkeypatch.setenv(LIMIT_VARIABLE, "lots")
    with pytest.raises(ConfigError, match="Give gigabytes"):
        quick("mf").fit(blocks()[0])


def test_kernels_reach_entries_past_32_bits(tmp_path):
    """The files are sparse: only their last entries exist."""
    far, backend = 2**32 + 5, CpuBackend(1)
    indices, values = (
        np.asarray(np.memmap(tmp_path / kind, kind, "w+", shape=far + 3)) for kind in ("i4", "f4")
    )
    indices[far:], values[far:] = [0, 2, 3], [1, 2, 3]
    matrix, row = Sparse(np.array([far, far + 3]), indices, values), np.zeros(1, np.int32)
    table, out = np.arange(4, dtype="f4")[:, None].copy(), backend.zeros(1, 1)
    backend.product(matrix, table, out)
    assert out.item() == 13
    assert backend.take_rows(matrix, row).values.tolist() == [1, 2, 3]
    ids = np.zeros(1, np.int64)
    assert set(backend.sample_entries(0, ids, matrix, 50).indices) == {0, 2, 3}
    assert set(backend.sample_absent(0, ids, matrix, row, 5, 50).ravel()) == {1, 4}


def test_degrees_go_on_counting_past_what_float32_can_add():
    size = 2**24 + 64
    counts = CpuBackend(1).bincount(np.zeros(size, np.int32), np.ones(size, np.float32), 1)
    assert counts.item() == size


def test_a_long_run_takes_no_trial_unless_there_are_signals_to_weigh(monkeypatch, capsys):
    monkeypatch.setattr(learned, "_LONG_COST", 0)
    timeless = graphcf.read(blocks()[0].pairs.to_scipy(np.ones(len(blocks()[0]))))
    for repeats in False, True:
        quick("mf", repeats=repeats).fit(timeless, progress=True)
        assert ("trying" in capsys.readouterr().err) == repeats


def test_only_ultragcn_with_many_batches_skips_rows_by_default():
    few, many = Shape(50_000, 9000, 10**6), Shape(10**6, 9000, 10**7)
    for model, lazy in (graphcf.UltraGCN(), True), (graphcf.LightGCN(objective="ultragcn"), False):
        assert [model._resolved(shape, {}).lazy_adam for shape in (few, many)] == [False, lazy]


def test_a_planted_graph_is_seeded_and_has_long_tails_and_communities(tmp_path):
    def written(folder, seed):
        files = PLANTED["write_graph"](tmp_path / folder, 30_000, 1000, 5000, seed)
        return list(map(graphcf.read, files))

    (train, test), (again, _), (other, _) = written("a", 0), written("b", 0), written("c", 1)
    assert len(train) == train.report.rows == 30_000
    assert np.array_equal(train.pairs.indices, again.pairs.indices)
    assert not np.array_equal(train.pairs.indices, other.pairs.indices)
    for degrees in np.diff(train.pairs.indptr), train.pairs.item_degrees():
        assert degrees.max() > 10 * np.median(degrees)
    popular, tastes = (
        graphcf.evaluate(model.fit(train), test)["recall@20"]
        for model in (graphcf.Popular(), quick("lightgcn", dim=16, stop_at=1))
    )
    assert tastes > 1.3 * popular


def test_an_update_of_a_short_run_still_reaches_every_user():
    model = quick("ultragcn", epochs=5, stop_at=1, batch_size=1, lazy_adam=True).fit(blocks()[0])
    updated = graphcf.update(model, at_one_moment(interactions({"u0": ["g0i0"]})))
    assert (updated.parameters["users"] != model.parameters["users"]).any(1).all()
