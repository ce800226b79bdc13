"""Installs each peer from PyPI in an environment of its own, and runs its tasks there."""

import json
import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import training_set
from graphcf.data.pairs import Pairs
from graphcf.scoring import Vectors

_SCRIPTS = Path(__file__).parent
_TORCH = "torch==2.13.0"
REQUIREMENTS = {
    "implicit": ["implicit==0.7.3", "threadpoolctl"],
    "torch": [_TORCH, "scipy"],
    "rectools": [_TORCH, "rectools[torch]==0.19.0"],
    "recbole": [_TORCH, "recbole==1.2.1", "setuptools<80", "numpy<2", "pandas<3", "scipy<1.13"],
}


class Peers:
    """Without `environments`, they run on this Python."""

    def __init__(self, environments: Path | None, scratch: Path, train: Pairs) -> None:
        self._environments, self.scratch = environments and environments.resolve(), scratch
        np.savez(scratch / "train.npz", indptr=train.indptr, indices=train.indices)

    def run(self, peer: str, task: str, **arguments: Any) -> Any:
        script = _SCRIPTS / f"with_{peer}.py"
        command = [self._python(peer), script, self.scratch, task, json.dumps(arguments)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{peer} failed at {task}:\n{done.stderr}")
        return json.loads(done.stdout.splitlines()[-1])

    def scorer(self, result: dict[str, Any]) -> Vectors:
        vectors = np.load(self.scratch / result["vectors"])
        return Vectors(vectors["users"], vectors["items"])

    def yardstick(self) -> float:
        """Seconds for implicit's ALS with 64 factors."""
        return self.run("implicit", "als", factors=64)["seconds"]

    def _python(self, peer: str) -> Path:
        if self._environments is None:
            return Path(sys.executable)
        home = self._environments / peer
        python, installed = home / "bin" / "python", home / "installed.txt"
        wanted = " ".join(REQUIREMENTS[peer])
        if not installed.exists() or installed.read_text() != wanted:
            venv.create(home, clear=True, with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS[peer]], check=True)
            installed.write_text(wanted)
        return python


@contextmanager
def peers_on(splits: Path, environments: Path | None) -> Iterator[Peers]:
    """The peers, with Gowalla as their data."""
    if forced := {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"} & set(os.environ):
        sys.exit(f"Unset {' and '.join(forced)}: an older BLAS kernel would slow the peers down.")
    with tempfile.TemporaryDirectory() as scratch:
        yield Peers(environments, Path(scratch), training_set(splits, "gowalla").pairs)
