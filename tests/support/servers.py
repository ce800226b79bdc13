"""graphcf as a real server process on loopback."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx2
from prometheus_client.parser import text_string_to_metric_families

PATIENCE = 240  # seconds; only a failing test waits this long


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


class Server:
    """It runs in `folder`, with its temporary files in `scratch` and its messages in `log`."""

    def __init__(self, folder, *arguments, token=None, prelude="", environment=()):
        self.folder, self.scratch, self._log = folder, folder / "scratch", folder / "log"
        self.scratch.mkdir(exist_ok=True)
        variables = os.environ | {"TMPDIR": str(self.scratch), **dict(environment)}
        variables.pop("GRAPHCF_TOKEN", None)
        script = f"{prelude}\nfrom graphcf.cli.main import main; main()"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", script, *arguments],
                cwd=folder,
                env=variables | ({"GRAPHCF_TOKEN": token} if token else {}),
                stdout=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
                # A shell makes its background jobs ignore Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self.token = token

    def __enter__(self):
        try:
            self.url = eventually(self._announced)[1]
        except BaseException:
            self._kill()
            raise
        self.address = "127.0.0.1", httpx2.URL(self.url).port
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        self.client = httpx2.Client(
            base_url=self.url,
            headers=headers,
            timeout=PATIENCE,
            trust_env=False,
            limits=httpx2.Limits(max_keepalive_connections=0),  # so that all workers get some
        )
        return self

    def __exit__(self, *_):
        self.client.close()
        self._kill()
        assert "Traceback" not in self.log

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path, **query):
        return self.client.get(path, params=query).raise_for_status().json()

    def post(self, path, **body):
        return self.client.post(path, json=body).raise_for_status().json()

    def samples(self):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        wanted = [each for each in self.samples() if each.name == f"graphcf_{name}"]
        return sum(each.value for each in wanted if labels.items() <= each.labels.items())

    def mapped_models(self):
        """The inodes of the copies of the model, by each process that maps any."""
        found = {}
        for maps in Path("/proc").glob("[0-9]*/maps"):
            pid = int(maps.parent.name)
            with suppress(OSError):
                if os.getpgid(pid) == self.process.pid:
                    lines = maps.read_text().splitlines()
                    found[pid] = {line.split()[4] for line in lines if str(self.folder) in line}
        return {pid: inodes for pid, inodes in found.items() if inodes}

    def _announced(self):
        assert self.process.poll() is None, self.log
        return re.search(r"Serving on (\S+)", self.log)

    def _kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
