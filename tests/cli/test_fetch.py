import hashlib
import re
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import graphcf
from graphcf.core.errors import DataError
from graphcf.io.fetch import SPLITS, Split

TRAIN, TEST = b"0 1 2\n1 2\n", b"0 3\n"


@pytest.fixture
def published(tmp_path):
    folder = tmp_path / "served" / "toy"
    folder.mkdir(parents=True)
    (folder / "train.txt").write_bytes(TRAIN)
    (folder / "test.txt").write_bytes(TEST)
    return folder


@pytest.fixture(autouse=True)
def server(published, tmp_path, monkeypatch):
    """A mirror on loopback with one split, known by both kinds of digest."""
    blob = subprocess.check_output(["git", "hash-object", "--stdin"], input=TRAIN, cwd=tmp_path)
    digests = f"git-blob:{blob.decode().strip()}", f"sha256:{hashlib.sha256(TEST).hexdigest()}"
    monkeypatch.setitem(SPLITS, "toy", Split("toy", *digests))

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            mirror.asked.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=published.parent)) as mirror:
        mirror.asked = []
        threading.Thread(target=mirror.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("GRAPHCF_MIRROR", f"http://127.0.0.1:{mirror.server_port}")
        monkeypatch.setenv("GRAPHCF_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield mirror
        mirror.shutdown()


def test_files_are_downloaded_once(cli, server, tmp_path):
    folder = tmp_path / "cache" / "toy"
    assert cli("fetch toy").stdout == f"{folder}\n"
    assert graphcf.fetch("toy") == folder
    assert ((folder / "train.txt").read_bytes(), (folder / "test.txt").read_bytes()) == (
        TRAIN,
        TEST,
    )
    assert server.asked == ["/toy/train.txt", "/toy/test.txt"]


@pytest.mark.parametrize("name", ["train.txt", "test.txt"])
def test_a_damaged_cache_is_repaired(published, name):
    (graphcf.fetch("toy") / name).write_text("damaged")
    assert (graphcf.fetch("toy") / name).read_bytes() == (published / name).read_bytes()


@pytest.mark.parametrize("name", ["train.txt", "test.txt"])
def test_a_changed_file_is_not_kept(published, tmp_path, name):
    (published / name).write_text("changed")
    with pytest.raises(DataError, match="not the published file"):
        graphcf.fetch("toy")
    assert not any(name in path.name for path in (tmp_path / "cache" / "toy").iterdir())


def test_a_failed_download_names_the_cause_but_no_password(cli, server, published):
    (published / "test.txt").unlink()
    error = cli(f"fetch toy --mirror http://me:hunter2@127.0.0.1:{server.server_port}", 1).stderr
    assert "HTTP 404" in error
    assert "hunter2" not in error


def test_an_unknown_name_lists_the_known_ones(cli):
    assert "gowalla, yelp2018" in cli("fetch gowala", 1).stderr


def test_every_split_is_pinned_and_in_the_help(cli):
    shown = re.sub(r"\s", "", cli("fetch --help").stdout)
    for name in SPLITS.keys() - {"toy"}:
        assert name in shown
        assert re.search("/[0-9a-f]{40}/", SPLITS[name].folder)
        for digest in SPLITS[name][1:]:
            assert re.fullmatch("git-blob:[0-9a-f]{40}|sha256:[0-9a-f]{64}", digest)
