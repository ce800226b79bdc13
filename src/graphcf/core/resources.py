"""How many cores and how much memory this process may use.

The system reports the whole machine, even inside a container, so the limits of the process's
cgroup and of every cgroup above it are read here. joblib's `cpu_count` sees only the outermost.
"""

import ctypes
import functools
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_ROOT = Path("/")


def usable_cores() -> int:
    """The cores that the process may run on, or its CPU quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _cpu_quota()))


def limit_library_threads() -> None:
    """Keep BLAS and OpenMP within a CPU quota, which they cannot see, unless told otherwise."""
    if _cpu_quota() < math.inf and "OMP_NUM_THREADS" not in os.environ:
        from threadpoolctl import ThreadpoolController

        os.environ["OMP_NUM_THREADS"] = str(cores := usable_cores())  # for those not loaded yet
        for library in ThreadpoolController().lib_controllers:
            library.set_num_threads(min(cores, library.num_threads))


def free_memory(sharers: int = 1) -> float:
    """The bytes that each of `sharers` processes like this one could still take."""
    import psutil

    free = psutil.virtual_memory().available + psutil.swap_memory().free
    own = psutil.Process().memory_info()
    for group in _cgroups("memory"):
        # The page cache gives way, so only anonymous memory counts as used.
        words = _words(group, "memory.stat")
        counts = dict(zip(words[::2], words[1::2], strict=False))
        used = int(counts.get("anon") or counts.get("total_rss") or own.rss * sharers)
        for limit in _words(group, "memory.max", "memory.limit_in_bytes"):
            if limit.isdigit():
                free = min(free, int(limit) - used)
    return max(free / sharers, 0)


def trim_heap() -> None:
    """Hand freed memory back: glibc keeps what mid-sized arrays leave, which can be 200 MB."""
    with suppress(OSError, AttributeError):  # another C library
        ctypes.CDLL("libc.so.6").malloc_trim(0)


@functools.cache
def _cpu_quota() -> float:
    cores = math.inf
    for group in _cgroups("cpu"):
        match _words(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():  # else "max" or -1
                cores = min(cores, int(quota) / int(period))
    return cores


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of the process's cgroup and its ancestors, under version 1 and version 2."""
    lines = [""]
    with suppress(OSError):
        lines = (_ROOT / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    for line in lines:
        names, _, path = line.partition(":")[2].partition(":")
        if not names or controller in names.split(","):
            # A container may mount only its own subtree, which a tail of the path names.
            mount, parts = _ROOT / "sys/fs/cgroup" / (names and controller), path.split("/")[1:]
            tails = (parts[start:] for start in range(len(parts) + 1))
            own = next((tail for tail in tails if os.path.isdir(mount.joinpath(*tail))), [])  # noqa: PTH112
            yield from (mount.joinpath(*own[:depth]) for depth in range(len(own) + 1))


def _words(folder: Path, *names: str) -> list[str]:
    """The words in those of the files that exist."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (folder / name).read_text().split()
    return words
