import os
import stat

import pytest

from graphcf.core.errors import OutputError
from graphcf.core.files import atomic_path, check_output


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
