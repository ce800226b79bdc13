"""Compiling kernels: said once, and safe with threads, forks and a cache that cannot be used."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numba
import pytest
from faults.conditions import disk_full_at
from numba.core.compiler_lock import global_compiler_lock

import graphcf
from graphcf.core import compiling

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")

# Threads race to the first call of the reader's kernel and of the ranker's. Then a fork.
FIRST_USE = """
from faults.conditions import drop_privileges
drop_privileges()

import io, os, threading
from concurrent.futures import ThreadPoolExecutor
import graphcf

def lists(barrier):
    barrier.wait()
    data = graphcf.read(io.StringIO("user,item\\nann,tea\\nbob,tea\\nbob,jam\\ncy,jam\\n"))
    return graphcf.Popular().fit(data).recommend_all(threads=2)["item"]

with ThreadPoolExecutor(4) as threads:
    print(graphcf.__file__, *threads.map(lists, [threading.Barrier(4)] * 4), sep="\\n", flush=True)
if not os.fork():
    print(lists(threading.Barrier(1)), flush=True)
    os._exit(0)
assert os.wait()[1] == 0
"""


def test_a_read_only_install_compiles_for_several_threads_and_a_fork(tmp_path):
    install, tests = tmp_path / "install", Path(__file__).parents[1]
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(graphcf.__file__).parent, install / "graphcf", ignore=ignored)
    paths = [install, *install.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    environment = {k: v for k, v in os.environ.items() if "CACHE" not in k}
    environment |= {"HOME": str(install), "PYTHONPATH": f"{install}{os.pathsep}{tests}"}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FIRST_USE]
    done = subprocess.run(
        command, cwd=install, env=environment, capture_output=True, text=True, timeout=300
    )
    origin = str(install / "graphcf" / "__init__.py")
    assert done.stdout.splitlines() == [origin, *["['tea', 'jam']"] * 5], done.stderr
    (notice,) = done.stderr.splitlines()
    assert notice.startswith("Compiling") and "NUMBA_CACHE_DIR" in notice
    assert {install, *install.rglob("*")} == set(paths)


def double(number):
    return 2 * number


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives a kernel as a new process would find it, over a cache that starts empty."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def kernel(module="graphcf.example"):
        monkeypatch.setattr(double, "__module__", module)
        monkeypatch.setattr(compiling._NOTICE, "given", False)
        return compiling.compiled(double)

    monkeypatch.setitem(sys.modules, "graphcf.example", sys.modules[__name__])
    return kernel


def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode


def test_compiling_is_said_once_and_loading_is_silent(fresh, capsys):
    kernel = fresh()
    assert (kernel(2), kernel(0.25)) == (4, 0.5)
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1) and err.startswith("Compiling")
    assert fresh()(2) == 4
    assert fresh(module=__name__)(1j) == 2j  # someone else's kernel
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_made_again(fresh, tmp_path, pattern):
    fresh()(2)
    (path,) = tmp_path.rglob(pattern)
    os.truncate(path, 20)
    assert fresh()(2) == 4
    kernel = fresh()
    assert kernel(2) == 4 and kernel.stats.cache_hits


def test_code_that_is_filed_under_another_signature_is_not_run(fresh, tmp_path):
    kernel = fresh()
    kernel(2), kernel(0.25)
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    shutil.copy(for_integers, for_floats)
    assert fresh()(0.25) == 0.5


def test_a_kernel_runs_when_the_cache_has_no_room(fresh, tmp_path):
    def child():
        kernel = fresh()
        disk_full_at(10)()
        assert kernel(2) == 4

    assert in_child(child) == 0
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_fork_waits_for_a_thread_that_is_compiling(fresh):
    started, forked = threading.Event(), threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            started.set()
            forked.wait(0.3)

    threading.Thread(target=compile_slowly).start()
    started.wait()
    assert in_child(lambda: fresh()(2)) == 0
    forked.set()
