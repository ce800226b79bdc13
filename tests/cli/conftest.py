import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from graphcf.cli.main import main


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command line in an empty folder. Any traceback fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(line, exit_code=0, stdin=None):
        result = CliRunner().invoke(main, line, input=stdin, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run


@pytest.fixture
def spawn(tmp_path):
    """Start the command as a real process, for signals, pipes and terminals."""
    started = []

    def start(line, stdout=subprocess.PIPE, prelude=""):
        script = f"{prelude}\nimport runpy; runpy.run_module('graphcf', run_name='__main__')"
        command = [sys.executable, "-c", script, *shlex.split(line)]
        started.append(
            subprocess.Popen(
                command, cwd=tmp_path, stdout=stdout, stderr=subprocess.PIPE, text=True
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def snapshot(tmp_path):
    """Every file in the folder with its content."""
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
