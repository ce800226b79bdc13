"""Which users and pairs each step sees."""

import numpy as np
import pytest
from kernel_inputs import dense, pairs_of
from scipy.stats import chisquare

from graphcf.backends.cpu.backend import CpuBackend
from graphcf.graph.graph import Graph
from graphcf.objectives.batches import Batches

# User u has u items, so user 0 has none. No two edges have the same weight.
R = np.tril(np.arange(1, 133).reshape(12, 11), -1)


def batches_of(batching, size, key=0):
    pairs = pairs_of(R)
    return Batches(Graph(CpuBackend(1), pairs, pairs.weights), batching, size, key)


def total(batches):
    out = np.zeros(R.shape)
    for batch in batches:
        assert batch.positives.row_sizes.all()
        assert len(set(batch.ids.tolist())) == len(batch.users)
        np.add.at(out, batch.users, dense(batch.positives, 11))
    return out


@pytest.mark.parametrize("batching", ["pairs", "users"])
@pytest.mark.parametrize("size", [1, 5, 10, 11, 66, 1000])
def test_each_epoch_holds_each_pair_once(batching, size):
    batches = batches_of(batching, size)
    for first in 0, batches.per_epoch:
        epoch = [batches.at(first + step) for step in range(batches.per_epoch)]
        np.testing.assert_array_equal(total(epoch), R)
        assert max(len(batch.users) for batch in epoch) <= size
        assert sum(batch.share for batch in epoch) == pytest.approx(1)


def test_batches_of_users_are_evened_out():
    batches = batches_of("users", 10)
    assert sorted(len(batches.at(step).users) for step in range(batches.per_epoch)) == [5, 6]


def test_sampled_users_are_uniform_and_so_are_their_items():
    batches = batches_of("sampled_users", 50)
    counts = total(map(batches.at, range(200)))[R > 0] / R[R > 0]
    expected = 200 * 50 / 11 / np.nonzero(R)[0]
    assert chisquare(counts, expected).pvalue > 1e-4


@pytest.mark.parametrize("batching", ["pairs", "sampled_users", "users"])
def test_a_batch_depends_on_the_key_and_the_step_alone(batching):
    def contents(batches, steps):
        return {step: total([batches.at(step)]).tobytes() for step in steps}

    batches = batches_of(batching, 4)
    forwards = contents(batches, range(40))
    assert forwards == contents(batches_of(batching, 4), reversed(range(40)))
    assert forwards != contents(batches_of(batching, 4, key=1), range(40))
    assert forwards[0] != forwards[batches.per_epoch]
