"""Real processes on loopback, started by torchrun or as it would on several machines."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import sharded_steps
import torch
from sharded_steps import RECIPES, assert_same_as_alone, write_log

import graphcf

PATIENCE = 240
TESTS = Path(sharded_steps.__file__).parent
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
TORCHRUN += ["--master-addr=127.0.0.1"]
TRAIN = ["train", "log.csv", "--model", "lightgcn", "--set", "dim=8", "--set", "stop_at=1"]
# A checkpoint at every step, and steps slow enough to interrupt.
SLOWLY = (
    "import runpy, time; from graphcf.training import checkpoint, trainer;"
    "checkpoint.Checkpoint.is_due = lambda _: True; step = trainer.Trainer.step;"
    "trainer.Trainer.step = lambda self: time.sleep(0.3) or step(self);"
    "runpy.run_module('graphcf', run_name='__main__')"
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def two_machines():
    """The variables that torchrun would set for each rank."""
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    job |= {"TORCHELASTIC_RUN_ID": "test", "LOCAL_WORLD_SIZE": "1"}
    return [job | {"RANK": rank} for rank in "01"]


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_log(tmp_path / "log.csv")
    started = []

    def popen(command, **variables):
        paths = os.pathsep.join([str(TESTS), *filter(None, [os.environ.get("PYTHONPATH")])])
        env = os.environ | variables | {"PYTHONPATH": paths, "GLOO_SOCKET_IFNAME": loopback}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(psutil.Popen(command, env=env, text=True, **pipes))
        return started[-1]

    loopback = next(name for name in psutil.net_if_addrs() if name.startswith("lo"))
    yield popen
    for process in started:
        with process:
            if process.poll() is None:
                for each in [*process.children(recursive=True), process]:
                    each.kill()


@pytest.fixture
def torchrun(start):
    def run(*arguments):
        process = start([*TORCHRUN, f"--master-port={free_port()}", *arguments])
        out, err = process.communicate(timeout=PATIENCE)
        assert process.returncode == 0, err
        return out, err

    return run


def test_two_processes_give_the_gradients_of_one(torchrun):
    devices = ["cpu", "torch-cpu", *["cuda"] * (torch.cuda.device_count() > 1)]
    torchrun(sharded_steps.__file__, "log.csv", *devices)
    results = [pickle.loads(Path(f"log.csv.{rank}").read_bytes()) for rank in range(2)]
    for device in devices:
        for recipe in RECIPES:
            assert_same_as_alone([each[device, recipe] for each in results], "log.csv", recipe)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lost_rank_ends_the_job_which_then_resumes(start, torchrun, fault):
    """With no torchrun above them to end the survivor, as on two machines."""
    # The wait for a silent rank is also the wait for a slow start, so it cannot be very short.
    timeout = "10" if fault == signal.SIGSTOP else str(PATIENCE)
    train = [*TRAIN, "--set", "epochs=60", "--out", "model", "--threads", "1"]
    alone = graphcf.LightGCN(dim=8, stop_at=1, epochs=60).fit(graphcf.read("log.csv"))
    command = [sys.executable, "-c", SLOWLY, *train]
    first, second = (start(command, **job, GRAPHCF_RANK_TIMEOUT=timeout) for job in two_machines())
    deadline = time.monotonic() + PATIENCE
    while not Path("model.checkpoint.0").exists():
        assert time.monotonic() < deadline and first.poll() is None, first.communicate()
        time.sleep(0.05)
    second.send_signal(fault)
    _, said = first.communicate(timeout=PATIENCE / 2)
    assert first.returncode == 1 and "Traceback" not in said
    assert "Rank 0 lost another rank" in said and "again with --resume" in said
    assert not Path("model").exists()
    if fault == signal.SIGKILL:
        _, said = torchrun("-m", "graphcf", *train, "--resume")
        assert said.count("Resuming from step") == said.count("Kept 90 users") == 1
        assert not list(Path().glob("*checkpoint*"))
        resumed = graphcf.load("model").scorer
        np.testing.assert_allclose(resumed.user_vectors, alone.scorer.user_vectors, atol=2e-3)
        np.testing.assert_allclose(resumed.item_vectors, alone.scorer.item_vectors, atol=2e-3)


def test_ranks_write_the_lists_of_one_process(torchrun):
    model = graphcf.MF(dim=4, epochs=2, stop_at=1).fit(graphcf.read("log.csv"))
    model.save("model")
    users = [str(n % 100) for n in range(9000)]  # three chunks, and some unknown users
    Path("users.txt").write_text("\n".join(users))
    out, said = torchrun("-m", "graphcf", "recommend", "model", "--users", "users.txt", "-k", "2")
    rows = [line.split(",") for line in out.splitlines()[1:]]
    expected = model.recommend(users, 2)
    assert [(*row[:2], row[4]) for row in rows] == [(r.user, r.item, r.source) for r in expected]
    assert said.count("They get popular items") == 1


def test_ranks_with_different_seeds_stop(start):
    processes = [
        start([sys.executable, "-m", "graphcf", *TRAIN, "--out", "model", "--seed", rank], **job)
        for rank, job in zip("01", two_machines(), strict=True)
    ]
    for process in processes:
        assert "given different flags" in process.communicate(timeout=PATIENCE)[1]
        assert process.returncode == 1
