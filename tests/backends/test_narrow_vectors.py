"""The vector length is fixed at import, so a processor without extensions needs a new process."""

import os
import subprocess
import sys
from pathlib import Path

CHECKS = (
    "test_sparse.py::test_product",
    "test_losses.py::test_shared_logsumexp",
    "test_selection.py::test_top_k",
    "test_sampling.py::test_neighbouring_draws_are_independent",
)
SCRIPT = """
import sys, pytest
from graphcf.backends.cpu.lanes import LANES
assert LANES == 16, LANES
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-k", "3 and not plain", *sys.argv[1:]]))
"""


def test_kernels_are_right_on_a_generic_processor():
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, *CHECKS],
        cwd=Path(__file__).parent,
        env=os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
