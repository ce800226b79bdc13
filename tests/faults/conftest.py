import multiprocessing
import os
import resource
import signal
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from graphcf.cli.main import main
from graphcf.io.synthetic import shop_log
from graphcf.io.writing import write_rows


class Ended(NamedTuple):
    status: int
    stderr: str = ""


def _invoke(line):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    return Ended(result.exit_code, result.stderr)


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """Made in this process, so that its children start with their imports and kernels."""
    folder = tmp_path_factory.mktemp("shop")
    write_rows([shop_log(60)], log := folder / "orders.csv")
    write_rows([shop_log(10, seed=1)], folder / "new.csv")
    for line in (
        f"train {log} --out {folder}/shop.graphcf --model mf --set epochs=4 --set stop_at=1",
        f"recommend {folder}/shop.graphcf --all",
    ):
        assert _invoke(line).status == 0
    return folder


@pytest.fixture
def work(shop, tmp_path, monkeypatch):
    """The current folder, with a log, more events and a model. The temporary folder is tmp/."""
    for name in ("orders.csv", "new.csv", "shop.graphcf"):
        (tmp_path / name).write_bytes((shop / name).read_bytes())
    (tmp_path / "tmp").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path


@pytest.fixture
def files(work):
    """Every file with its content, and every folder."""
    return lambda: {str(p): p.is_file() and p.read_bytes() for p in Path().rglob("*")}


@pytest.fixture
def run(work):
    """Run a command in a forked process, after `prepare`. A traceback or a hang fails the test."""

    def run(line, prepare=lambda: None):
        def child():
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(300)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            prepare()
            sender.send(_invoke(line))
            os._exit(0)

        context = multiprocessing.get_context("fork")
        receiver, sender = context.Pipe(duplex=False)
        with receiver, sender:
            (process := context.Process(target=child)).start()
            process.join()
            assert process.exitcode not in (1, -signal.SIGALRM, -signal.SIGSEGV)
            return receiver.recv() if receiver.poll() else Ended(process.exitcode)

    return run
