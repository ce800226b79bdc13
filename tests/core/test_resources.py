"""Containers' limits, on a made-up /proc and /sys."""

import os

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from graphcf.backends import open_backend
from graphcf.core import resources
from graphcf.core.processes import ALONE
from graphcf.core.threads import in_parallel


@pytest.fixture
def container(tmp_path, monkeypatch):
    def build(cgroup, files):
        files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (files | {"proc/self/cgroup": cgroup}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(resources, "_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    resources._cpu_quota.cache_clear()
    yield build
    resources._cpu_quota.cache_clear()


def quota_v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("cgroup", "files", "cores"),
    [
        ("0::/", {}, 64),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/a/b", {"a/cpu.max": "20000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("3:cpu,cpuacct:/a/b", quota_v1("cpu/a", -1) | quota_v1("cpu/a/b", 400_000), 4),
        ("3:cpu,cpuacct:/docker/f00", quota_v1("cpu", 200_000), 2),
        ("3:cpu:/docker/f00/job", quota_v1("cpu", 800_000) | quota_v1("cpu/job", 200_000), 2),
        ("3:cpuset:/a", quota_v1("cpu/a", 200_000), 64),
    ],
)
def test_a_cpu_quota_limits_the_cores(container, cgroup, files, cores):
    container(cgroup, files)
    assert resources.usable_cores() == ALONE.cores == cores


def test_kernels_and_libraries_keep_to_a_quota(container, monkeypatch):
    container("0::/", {"cpu.max": "100000 100000"})
    monkeypatch.setattr(os, "environ", {})
    with threadpool_limits(2):
        assert (open_backend().threads, os.environ) == (1, {"OMP_NUM_THREADS": "1"})
        assert {library["num_threads"] for library in threadpool_info()} == {1}


@pytest.mark.parametrize(
    ("cgroup", "folder", "limit", "stat"),
    [
        ("0::/a/b", "a", "memory.max", "anon 1000\nfile 3000"),
        ("4:memory:/a/b", "memory/a", "memory.limit_in_bytes", "cache 3000\ntotal_rss 1000"),
    ],
)
def test_a_limit_on_an_outer_cgroup_bounds_free_memory(container, cgroup, folder, limit, stat):
    files = {limit: 5000, "memory.stat": stat, f"b/{limit}": "max"}
    container(cgroup, {f"{folder}/{name}": text for name, text in files.items()})
    assert (resources.free_memory(), resources.free_memory(2)) == (4000, 2000)


def test_parallel_calls_keep_their_order_and_can_be_nested():
    def row(n):
        return sum(in_parallel(lambda m: n * m, range(5), 3))

    assert in_parallel(row, range(50), 3) == [10 * n for n in range(50)]
