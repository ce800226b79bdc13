"""The thread pool: how it divides work, and that it survives forks, callers and errors."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kernel_inputs import Inputs, assert_close
from threadpoolctl import threadpool_info, threadpool_limits

from graphcf import ConfigError
from graphcf.backends import open_backend
from graphcf.backends.blas import one_blas_thread
from graphcf.backends.cpu.backend import CpuBackend
from graphcf.backends.cpu.pool import Pool
from graphcf.backends.rows import multiplied
from graphcf.objectives.ultragcn import shared_softplus


@pytest.mark.parametrize("size", [0, 1, 2, 100])
@pytest.mark.parametrize("cost", [0, 1e7, 1e10])
@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("balanced", [False, True])
def test_every_row_is_visited_once(size, cost, uneven, balanced):
    visits, work = np.zeros(size, int), np.arange(size) % 7 // 6 * np.arange(size)

    def visit(start, stop):
        visits[start:stop] += 1
        return stop - start

    offsets = np.concatenate([[0], work.cumsum()]) if uneven else None
    assert Pool(3).run(visit, (), size, cost, offsets=offsets, balanced=balanced) == size
    assert visits.tolist() == [1] * size


def rows_of_each_thread():
    """Ends only if three threads run at once."""
    together, scratch = threading.Barrier(3, timeout=60), np.zeros((3, 1))

    def meet(own, start, stop):
        together.wait()
        own += stop - start

    Pool(3).run(meet, (), 30, 1e7, private=(scratch,), balanced=False)
    return scratch.ravel().tolist()


def test_a_large_job_runs_on_all_threads_at_once_each_with_its_own_scratch():
    assert rows_of_each_thread() == [10, 10, 10]


@pytest.mark.parametrize("failing", [0, 20])
def test_an_error_in_any_thread_reaches_the_caller(failing):
    def fail(start, stop):
        if start <= failing < stop:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Pool(3).run(fail, (), 30, 1e7)


def large_job(backend, seed=0):
    """Large enough that the pool divides each call of its own accord."""
    draw = Inputs(seed)
    matrix, table = draw.matrix(3000, 500, longest=120), draw.normal(500, 64, scale=0.1)
    users = multiplied(backend, matrix, table)
    weights = draw.positive(3000, 2), draw.positive(500, 2)
    _, d_users, d_items = shared_softplus(backend, users, table, *weights, np.array([0, 3000]))
    backend.add_transposed(matrix, d_users, d_items)
    return d_items


def test_a_large_job_is_divided_repeatably_and_gives_the_result_of_one_thread(monkeypatch):
    backend, used = CpuBackend(3), []
    workers = backend.pool.workers
    monkeypatch.setattr(backend.pool, "workers", lambda c: used.append(workers(c)) or used[-1])
    result = large_job(backend)
    assert set(used) == {3}
    np.testing.assert_array_equal(result, large_job(backend))
    assert_close(result, large_job(CpuBackend(1)))


def test_callers_on_several_threads_can_share_a_backend():
    backend = CpuBackend(3)
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(large_job, [backend] * 8, range(8)))
    np.testing.assert_array_equal(results, [large_job(backend, seed) for seed in range(8)])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_can_use_threads():
    expected = large_job(CpuBackend(3))
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(rows_of_each_thread).get(timeout=60) == [10, 10, 10]
        result = child.apply_async(large_job, (CpuBackend(3),)).get(timeout=60)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("threads", [0, -1, 1.5, 10**6])
def test_an_impossible_thread_count_is_refused(threads):
    with pytest.raises(ConfigError, match=f"threads is {threads}"):
        open_backend(threads=threads)


def test_threads_do_not_pile_up_when_the_caller_finishes_the_work_first():
    pool = CpuBackend(3).pool
    before = threading.active_count()
    for _ in range(500):
        assert pool.run(lambda start, stop: stop - start, (), 60, 1e6) == 60
    assert threading.active_count() <= before + 2


def test_overlapping_blas_limits_end_with_the_last_of_them():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), one_blas_thread(), one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == before
