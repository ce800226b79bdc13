"""The manual's examples run as they are written, with shorter runs and searches."""

import os
import re
import shlex
import shutil
import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path
from string import Template

import pytest
from devices import TORCH_DEVICES
from manual import PAGES, blocks
from servers import PATIENCE, Server

import graphcf
from graphcf.cli.main import main
from graphcf.io.synthetic import shop_log
from graphcf.io.writing import write_rows

ADDRESS = "localhost:8000"
# Installing is for .ci/run, and the benchmarks take hours.
NOT_RUN = re.compile(
    r"pip |python3 -m venv |python (-m benchmarks|tests/)|\.ci/run|.*graphcf fetch "
)
# Lines that are safe to give to a shell as they are. Any other kind fails until it is listed.
PLAIN = re.compile(r"printf ")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What the pages take for granted."""
    folder, log = tmp_path_factory.mktemp("manual"), shop_log(30)
    write_rows([log], folder / "orders.csv")
    data = graphcf.read(folder / "orders.csv")
    graphcf.Filter(preset="chebycf-polynomial").fit(data).save(folder / "shop.graphcf")
    for name, half in zip(("train.txt", "test.txt"), data.split(), strict=True):
        users, items = half.users.decode(half.pairs.user_indices()), half.pairs.indices
        rows = zip(["user", *users], ["item", *half.items.decode(items)], strict=True)
        (folder / name).write_text("".join(f"{user},{item}\n" for user, item in rows))
    ratings = (f"{n // 6},{n % 6},5,{2017 + n % 2}-06-01\n" for n in range(36))
    (folder / "ratings.csv").write_text("".join(["userId,movieId,rating,date\n", *ratings]))
    (folder / "movies.csv").write_text("movieId,title\n0,Heat\n")
    return folder


class Terminal:
    """Runs a page's shell lines. A server gets a free port on loopback, and curl follows it."""

    def __init__(self, cli, stack):
        self._cli, self._stack, self._server = cli, stack, None
        self._variables = {"data": "."}  # the folder that `fetch` would print
        self.printed = []

    def run(self, line):
        if NOT_RUN.match(line):
            return
        if exported := re.fullmatch(r"export (\w+)=(.*)", line):
            self._variables[exported[1]] = self._bash(f"printf %s {exported[2]}")
        elif line.startswith("curl "):
            assert self._server and ADDRESS in line
            line = line.replace(ADDRESS, f"localhost:{self._server.address[1]}")
            self.printed.append(self._bash(line.replace("curl", "curl -q -sSf --noproxy '*'", 1)))
        elif sharded := re.fullmatch(r"torchrun .* -m graphcf (.*)", line):
            self._graphcf(shlex.split(sharded[1]))  # as one rank: tests/sharding starts more
        elif PLAIN.match(line):
            self._bash(line)
        else:
            line = line.replace("--device cuda", f"--device {TORCH_DEVICES[-1]}")
            command = re.fullmatch(r"(?:PGPASSWORD=\S+ )?graphcf (.*)", line)
            assert command, f"This test cannot run: {line}"
            self._graphcf(shlex.split(Template(command[1]).substitute(self._variables), True))

    def _graphcf(self, words):
        if any(word.startswith("postgresql:") for word in words):
            # The database is made up, so only the flags can be checked.
            main.commands[words[0]].make_context(words[0], words[1:])
        elif words[0] == "serve":
            self._stack.close()
            here, token = (
                ("--host", "127.0.0.1", "--port", "0"),
                self._variables.get("GRAPHCF_TOKEN"),
            )
            self._server = self._stack.enter_context(Server(Path.cwd(), *words, *here, token=token))
        else:
            self.printed.append(self._cli(words).stdout)

    def _bash(self, line):
        result = subprocess.run(
            ["bash", "-c", line],
            env=os.environ | self._variables,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert result.returncode == 0, f"{line}\n{result.stderr}"
        return result.stdout


@pytest.fixture
def follow(cli, monkeypatch):
    """Run a page from top to bottom, and return what each of its commands printed."""
    monkeypatch.setattr("graphcf.objectives.objective._FEWEST_STEPS", 10)
    monkeypatch.setattr("graphcf.models.model.MOST_TRIALS", 2)
    monkeypatch.setattr("graphcf.selection.als.ALS._steps", [2.0])
    monkeypatch.setattr("graphcf.selection.als._FACTORS", [])
    monkeypatch.setattr("graphcf.selection.tuning.DEFAULT_TRIALS", 2)

    def run(page, **names):
        with ExitStack() as stack:
            terminal = Terminal(cli, stack)
            for language, code in blocks(page):
                if language == "python":
                    exec(code, names)
                elif language == "toml" and "model" in tomllib.loads(code):
                    Path("example.toml").write_text(code, encoding="utf-8")
                    cli("train orders.csv --config example.toml --out example.graphcf")
                elif language == "sh":
                    for line in filter(None, code.replace("\\\n", "").splitlines()):
                        terminal.run(line)
            return terminal.printed

    return run


TUTORIAL = "docs/tutorial.md"
OPERATIONS = "docs/operations.md"  # tests/server/test_operations.py follows it
WITH_EXAMPLES = [page for page in PAGES if {"sh", "python"} & dict(blocks(page)).keys()]


@pytest.mark.parametrize("page", sorted({*WITH_EXAMPLES} - {TUTORIAL, OPERATIONS}))
def test_examples_run(follow, files, tmp_path, page):
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    # Some blocks go on from the README's.
    follow(page, graphcf=graphcf, train=graphcf.read("train.txt"))


def test_the_tutorial_leads_from_an_empty_folder_to_a_served_model(follow, cli):
    printed = follow(TUTORIAL)
    log, report, *_ = (code for language, code in blocks(TUTORIAL) if language == "text")
    assert Path("orders.csv").read_text().startswith(log)
    assert cli("inspect orders.csv").stderr.startswith(report)
    lists = [re.findall(r"P\d+", text) for text in printed if text.startswith("user,item,")]
    known, cart, _, newcomer = (text for text in printed if text.startswith("{"))
    assert [re.findall(r"P\d+(?=\",\"score)", text) for text in (known, cart)] == lists
    assert [len(items) for items in lists] == [3, 3]
    assert '"source":"history"' in cart
    assert '"source":"model"' in newcomer
