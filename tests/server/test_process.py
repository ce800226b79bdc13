"""Starting, refusing to start, and stopping."""

import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from servers import PATIENCE, Server, eventually

from graphcf.cli.main import main
from graphcf.server import create_app, running


@pytest.fixture
def refusal(tmp_path, monkeypatch, toy):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(running, "prepare_process", lambda _: None)
    monkeypatch.setattr(running, "run", lambda *_: pytest.fail("It serves."))
    toy(20).save("model")

    def message(line, token=None):
        environment = {"GRAPHCF_TOKEN": token}
        result = CliRunner().invoke(main, line, env=environment, catch_exceptions=False)
        assert result.exit_code == 1
        return result.stderr

    return message


def test_refusals_to_start(refusal, tmp_path):
    assert "--no-token" in refusal("serve model --port 0 --host 0.0.0.0")
    assert "has no address" in refusal("serve model --port 0 --host a..b")
    assert "empty" in refusal("serve model --port 0", token="")
    assert "my secret" not in refusal("serve model --port 0", token="my secret")
    assert "Drop one" in refusal("serve model --port 0 --no-token", token="secret")
    assert "gone: No such file" in refusal("serve model --port 0 --token-file gone")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal(f"serve model --port {taken.getsockname()[1]}")

    (tmp_path / "log.csv").write_text("user,item\n")
    for workers in (1, 2):
        for name, message in (("log.csv", "log.csv is not a graphcf model"), ("gone", "No such")):
            assert message in refusal(f"serve {name} --port 0 --workers {workers}")


@pytest.mark.parametrize("line", ["serve model", "demo --serve"])
def test_a_missing_extra_is_named(refusal, monkeypatch, line):
    for name in [name for name in sys.modules if name.startswith("graphcf.server")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert "pip install 'graphcf[serve]'" in refusal(line)


def test_several_workers_need_no_module_that_windows_lacks():
    script = "import sys, uvicorn; sys.modules['fcntl'] = None; import graphcf.server.running"
    subprocess.run([sys.executable, "-c", script], check=True)


def is_closed(server):
    with socket.socket() as probe:
        return probe.connect_ex(server.address) != 0


@pytest.mark.parametrize(
    ("workers", "send", "sign", "status"),
    [
        (1, os.kill, signal.SIGTERM, 0),
        (2, os.killpg, signal.SIGINT, 130),
        (2, os.kill, signal.SIGKILL, -signal.SIGKILL),
    ],
    ids=["SIGTERM", "Ctrl-C", "SIGKILL"],
)
def test_a_signal_ends_open_requests_and_leaves_nothing(tmp_path, toy, workers, send, sign, status):
    toy(20).save(tmp_path / "model")
    with (
        Server(tmp_path, "serve", "model", "--port", "0", "--workers", str(workers)) as server,
        socket.create_connection(server.address, PATIENCE) as connection,
        connection.makefile("rb") as answer,
    ):
        connection.sendall(
            b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n"
            b"Expect: 100-continue\r\n\r\n"
        )
        assert b"100 Continue" in answer.readline()
        send(server.process.pid, sign)
        eventually(lambda: is_closed(server))
        connection.sendall(b'{"user":1}')
        assert b'"source":"model"' in answer.read()
        assert server.process.wait(PATIENCE) == status
        eventually(lambda: not list(server.scratch.iterdir()))


def test_the_demo_opens_the_explorer(tmp_path):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > opening && mv opening opened\n')
    browser.chmod(0o700)
    smaller = "import graphcf.io.synthetic as s; s.shop_events.__defaults__ = 60, 0"
    options = {"prelude": smaller, "environment": {"BROWSER": str(browser)}}
    with Server(tmp_path, "demo", "--serve", "--threads", "1", **options) as server:
        eventually((tmp_path / "opened").exists)
        assert (tmp_path / "opened").read_text().strip() == server.url
        assert server.get("/recommend", user="C1001")["source"] == "model"
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(PATIENCE) == 130


def test_a_warm_app_needs_no_more_kernels(shop_server):
    script = """
import sys
from fastapi.testclient import TestClient
from numba.core.dispatcher import Dispatcher
from graphcf.server import create_app

client = TestClient(create_app(sys.argv[1], public=True))
Dispatcher.compile = lambda self, _: sys.exit(f"{self} was not warm")
users = ["C1001", "C1002", "new", "stranger"]
for options in ({"deny": ["P110"], "seen": True}, {"popularity": -1}, {"candidates": ["P110"]}):
    body = {"users": users, "history": {"new": ["P110", "P111"]}, **options}
    client.post("/recommend/batch", json=body).raise_for_status()
"""
    subprocess.run([sys.executable, "-c", script, shop_server.folder / "model"], check=True)


def test_a_slow_request_does_not_hold_up_a_quick_one(toy, monkeypatch):
    model, started, answered = toy(20), threading.Event(), threading.Event()
    similar_items = model.similar_items

    def slow(*arguments, **options):
        started.set()
        assert answered.wait(PATIENCE)
        return similar_items(*arguments, **options)

    monkeypatch.setattr(model, "similar_items", slow)
    with TestClient(create_app(model, public=True)) as client, ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.get, "/similar?item=10")
        assert started.wait(PATIENCE)
        assert client.get("/recommend?user=1").is_success
        answered.set()
        assert waiting.result().is_success
