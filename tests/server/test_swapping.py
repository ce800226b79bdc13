"""Replacing the model, workers, and what the metrics say of both."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient
from servers import Server, eventually

from graphcf.server import create_app, reloading

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")


@pytest.fixture(scope="module")
def lone_server(tmp_path_factory, toy):
    folder = tmp_path_factory.mktemp("lone")
    toy(20, 30).save(folder / "model")
    (folder / "token").write_text("from-a-file\n")
    arguments = "serve", "model", "--port", "0", "--token-file", "token"
    with Server(folder, *arguments, token="outranked") as server:
        server.client.headers["Authorization"] = "Bearer from-a-file"
        yield server


def best(server):
    return server.get("/recommend", user=1)["items"][0]["item"]


@contextmanager
def under_load(server):
    """Any failed request fails the test."""
    done = threading.Event()

    def keep_asking():
        while not done.wait(0.03):
            best(server)
            server.post("/recommend/batch", users=[1, 2])

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            yield
        finally:
            done.set()
        asking.result()


@contextmanager
def until_more(server, metric, count=1):
    before = server.metric(metric)
    yield
    eventually(lambda: server.metric(metric) >= before + count)


@pytest.mark.parametrize(("name", "workers"), [("lone_server", 1), ("team_server", 2)])
def test_good_files_are_taken_and_broken_ones_refused(request, name, workers, toy, tmp_path):
    server = request.getfixturevalue(name)
    path = server.folder / "model"
    toy(20, 30).save(tmp_path / "next")
    content = (tmp_path / "next").read_bytes()
    with under_load(server):
        with until_more(server, "model_loads_total", workers):
            toy(30, 20).save(path)
        assert {best(server) for _ in range(10)} == {30}

        with until_more(server, "model_refusals_total"):
            path.unlink()
        assert best(server) == 30
        with until_more(server, "model_loads_total", workers):
            toy(30, 20).save(path)

        with path.open("wb", buffering=0) as file:  # in place, as `cp` does
            with until_more(server, "model_refusals_total"):
                file.write(content[:-50])
            assert (best(server), server.metric("model_stale")) == (30, 1)
            with until_more(server, "model_loads_total", workers):
                file.write(content[-50:])
        assert {best(server) for _ in range(10)} == {20}
    assert server.metric("model_stale") == 0
    assert f"{path} is damaged: it is truncated, by 50 bytes" in server.log
    if sys.platform == "linux":  # the old copies are freed, and all workers map the same new one
        eventually(lambda: len(set().union(*server.mapped_models().values())) == 1)
        assert len(server.mapped_models()) == workers


@on_linux
def test_new_workers_get_the_last_good_model_and_keep_the_counts(team_server, toy):
    server, path = team_server, team_server.folder / "model"
    with until_more(server, "model_refusals_total"):
        path.write_bytes(b"not a model")
    expected, lists = best(server), server.metric("lists_total")
    workers = set(server.mapped_models())
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
    eventually(lambda: len(set(server.mapped_models()) - workers) == 2)
    assert best(server) == expected
    assert server.metric("lists_total") == lists + 1
    toy(20, 30).save(path)
    eventually(lambda: not server.metric("model_stale"))


@on_linux
def test_each_worker_reports_the_requests_of_all(team_server):
    server = team_server

    def counts():
        return [
            server.metric("requests_total", route="/recommend/batch", status="200"),
            server.metric("request_duration_seconds_count", route="/recommend/batch"),
            server.metric("lists_total", source="popular") / 2,
        ]

    before, workers = counts(), list(server.mapped_models())
    assert len(workers) == 2
    for turn, resting in enumerate(workers, 1):
        os.kill(resting, signal.SIGSTOP)
        try:
            server.post("/recommend/batch", users=[1, 8, 9])
            assert counts() == [count + turn for count in before]
        finally:
            os.kill(resting, signal.SIGCONT)


def test_a_full_disk_keeps_the_old_model(toy, tmp_path, monkeypatch, caplog):
    toy(20, 30).save(tmp_path / "model")
    client = TestClient(create_app(tmp_path / "model", public=True))

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(reloading.shutil, "copyfile", full)
    toy(30, 20).save(tmp_path / "model")
    eventually(lambda: "TMPDIR must have room" in caplog.text)
    assert client.get("/recommend?user=1").json()["items"][0]["item"] == 20
