import multiprocessing
import os
import signal
import stat
import sys
import threading
from types import SimpleNamespace

import pytest

from graphcf.core.errors import OutputError
from graphcf.core.files import atomic_path, check_output, locked, shared_mode


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old.csv"
    path.write_text("old")
    return path


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError, OutputError), (KeyboardInterrupt, KeyboardInterrupt)]
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(old, failure, raised):
    with pytest.raises(raised), atomic_path(old) as temporary:
        temporary.write_text("half")
        raise failure
    assert old.read_text() == "old"
    assert list(old.parent.iterdir()) == [old]


def test_a_private_file_stays_private(old):
    old.chmod(0o600)
    with atomic_path(old) as temporary:
        assert mode(temporary) == 0o600
        temporary.write_text("new")
    assert (old.read_text(), mode(old)) == ("new", 0o600)


def test_a_new_file_has_the_usual_permissions_whatever_the_writer_does(old):
    new = old.with_name("n" * 250 + ".csv")
    with atomic_path(new) as temporary:
        assert temporary.suffix == ".csv"
        temporary.chmod(0o600)
    assert mode(new) == mode(old)


def test_a_link_is_followed(old):
    link = old.with_name("latest.csv")
    link.symlink_to(old)
    with atomic_path(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert old.read_text() == "new"


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_under_another_name_is_refused(old, link):
    alias = old.with_name("alias")
    link(old, alias)
    with pytest.raises(OutputError, match="also an input"):
        check_output(alias, ["missing.csv", old])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("no/such/file", "does not exist"),
        ("old.csv/file", "does not exist"),
        (".", "is a folder"),
        ("pipe", "a pipe"),
        ("n" * 300, "too long"),
    ],
)
def test_an_unwritable_output_is_refused(old, name, cause):
    os.mkfifo(old.parent / "pipe")
    with pytest.raises(OutputError, match=cause):
        check_output(old.parent / name)


def test_checking_changes_nothing(old):
    check_output(old)
    check_output(old.with_name("new.csv"), [old])
    assert list(old.parent.iterdir()) == [old]
    assert old.read_text() == "old"


def test_a_folder_that_refuses_chmod_is_written_to(old, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(os, "chmod", refuse)
    for path in (old, old.with_name("new.csv")):
        with atomic_path(path, at_most=0o700) as temporary:
            temporary.write_text("new")
        assert path.read_text() == "new"


@pytest.mark.parametrize(
    ("logs", "allowed"),
    [([0o600], 0o600), ([0o444], 0o666), ([0o644, 0o640], 0o660), ([0o604], 0o600), ([], 0o666)],
)
def test_a_new_file_is_no_more_readable_than_its_sources(old, logs, allowed):
    paths = [old.with_name(f"log{n}") for n in range(len(logs))]
    for path, bits in zip(paths, logs, strict=True):
        path.touch()
        path.chmod(bits)
    with atomic_path(new := old.with_name("new"), shared_mode([*paths, "missing"])) as temporary:
        assert mode(temporary.parent) == 0o700
    assert mode(new) == mode(old) & allowed


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to give a file to another group")
def test_group_permissions_never_pass_to_another_group(old):
    os.chown(old, -1, 4321)
    old.chmod(0o640)
    assert shared_mode([old]) == 0o700
    with atomic_path(old):
        pass
    assert (old.stat().st_gid, mode(old)) == (4321, 0o640)
    os.chown(old.parent, -1, 4321)
    old.parent.chmod(0o2770)  # new files take the folder's group
    with atomic_path(new := old.with_name("new"), at_most=0o770):
        pass
    assert mode(new) == 0o600


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("worker", [threading.Thread, multiprocessing.get_context("fork").Process])
def test_changes_under_the_lock_all_land_under_any_name(old, worker):
    def append(path):
        with locked(path), atomic_path(path) as temporary:
            temporary.write_text(path.read_text() + "+")

    (link := old.with_name("link")).symlink_to(old)
    workers = [worker(target=append, args=(path,)) for path in [old, link] * 10]
    for step in ("start", "join"):
        for each in workers:
            getattr(each, step)()
    assert old.read_text() == "old" + "+" * 20
    assert set(old.parent.iterdir()) == {old, link}


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_killed_process_frees_its_lock(old):
    if not (child := os.fork()):
        with locked(old):
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(child, 0)
    with locked(old):
        pass
    assert list(old.parent.iterdir()) == [old]


def test_on_windows_the_lock_waits_its_turn_without_fcntl(old, monkeypatch):
    busy = [PermissionError]

    def locking(*_):
        if busy:
            raise busy.pop()

    monkeypatch.setitem(sys.modules, "fcntl", None)
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(locking=locking, LK_NBLCK=2))
    for module in ("files", "scratch"):
        monkeypatch.setattr(f"graphcf.core.{module}.sys", SimpleNamespace(platform="win32"))
    with locked(old), atomic_path(old) as temporary:
        assert not busy
        temporary.write_text("new")
    assert (old.read_text(), list(old.parent.iterdir())) == ("new", [old])
