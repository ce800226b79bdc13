import subprocess
import sys

import pytest

import graphcf
from graphcf.cli.main import main


@pytest.mark.parametrize("name", ["demo", "inspect", "split", "train", "evaluate", "recommend"])
def test_every_command_is_listed_and_has_help(cli, name):
    assert f"\n  {name} " in cli("--help").stdout
    assert f" {name} [OPTIONS]" in cli(f"{name} -h").stdout


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from graphcf.cli.main import main; main(['--help'], standalone_mode=False);"
        "assert not {'numpy', 'numba', 'duckdb', 'pydantic', 'rich', 'pooch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_version(cli):
    assert graphcf.__version__ in cli("--version").stdout


def test_every_public_name_exists():
    assert all(getattr(graphcf, name) for name in dir(graphcf))
    assert not hasattr(graphcf, "lightgcn")


def test_control_characters_in_an_error_are_spelled_out(cli):
    assert "\\x1b[2J\\x07" in cli("recommend '\x1b[2J\x07' --all", 1).stderr


@pytest.mark.parametrize(
    "line", ["recommend {} --all", "recommend m --users {}", "train log.csv --out {}"]
)
def test_a_url_in_place_of_a_file_keeps_its_password(cli, line):
    error = cli(line.format("postgresql://me:hunter2@localhost/shop"), 2).stderr
    assert "not a URL" in error
    assert "hunter2" not in error


def test_ctrl_c_wrapped_by_a_library_is_still_ctrl_c(cli, monkeypatch):
    def interrupted(**_):
        raise RuntimeError("Query interrupted") from KeyboardInterrupt()

    monkeypatch.setattr(main.commands["demo"], "callback", interrupted)
    assert cli("demo", 130).stderr.strip() == "Interrupted."
