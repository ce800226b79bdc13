"""docs/operations.md, block by block in a shell, on a real PostgreSQL database and server."""

import base64
import os
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import pytest
from click.testing import CliRunner
from manual import ROOT, blocks
from servers import Server, eventually

import graphcf
from graphcf.cli.main import main
from graphcf.io.synthetic import shop_log

PAGE = "docs/operations.md"
RECALLED, ERASED, LATE = "P110", "C1002", "C9999"
# Starting Python for each of the script's twenty commands would take a minute.
IN_THIS_PROCESS = r"""
graphcf() { echo "@graphcf $(printf '%s\0' "$@" | base64 -w 0)"; read -r status; return $status; }
export -f graphcf
"""

pytestmark = pytest.mark.skipif(
    "GRAPHCF_TEST_POSTGRES" not in os.environ or not all(map(shutil.which, ("psql", "flock"))),
    reason="It needs psql, flock and a PostgreSQL server: source .ci/postgres.sh",
)


@pytest.fixture
def database():
    """The page's tables in a schema of their own, with the synthetic shop in them."""
    log = shop_log(30)
    orders = zip(log["order_date"], log["customer_id"], log["product_id"], strict=True)
    products = dict(zip(log["product_id"], log["product_name"], strict=True))
    products[RECALLED] = "Nordic Tea Caddy"
    with psycopg.connect(os.environ["GRAPHCF_TEST_POSTGRES"], autocommit=True) as connection:
        connection.execute("CREATE SCHEMA graphcf_page; SET search_path = graphcf_page")
        try:
            connection.execute(dict(blocks(PAGE))["sql"])
            connection.cursor().executemany(
                "INSERT INTO orders VALUES (%s, %s, %s, %s)",
                [(int(datetime.fromisoformat(t).timestamp()), u, i, t) for t, u, i in orders],
            )
            connection.cursor().executemany(
                "INSERT INTO products VALUES (%s, %s, %s, 5, false)",
                [(item, name, name.split()[0]) for item, name in products.items()],
            )
            yield connection
        finally:
            connection.execute("DROP SCHEMA graphcf_page CASCADE")


class Operator:
    """Runs the page's next block. Only the addresses differ, and the model is a quick one."""

    def __init__(self, stack):
        self._stack, self.server = stack, None
        self._blocks = iter(code for language, code in blocks(PAGE) if language == "sh")
        assert next(self._blocks).startswith("export DATABASE=")

    def next_block(self):
        code, is_serving, arguments = next(self._blocks).partition("graphcf serve")
        if is_serving:
            token = self.bash(f"{code}echo $GRAPHCF_TOKEN").split()[-1]
            here = "--host", "127.0.0.1", "--port", "0", "--workers", "1"
            server = Server(Path.cwd(), "serve", *shlex.split(arguments), *here, token=token)
            self.server = self._stack.enter_context(server)
            return ""
        if self.server:
            code = code.replace("localhost:8000", f"localhost:{self.server.address[1]}")
            code = f"GRAPHCF_TOKEN={self.server.token}\n{code}"
        return self.bash(code.replace("curl ", "curl -q -sSf --noproxy '*' "))

    def bash(self, code, status=0):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command, printed = ["bash", "-ec", IN_THIS_PROCESS + code], ""
        with subprocess.Popen(command, text=True, **pipes) as shell:
            for line in shell.stdout:
                if line.startswith("@graphcf "):
                    words = base64.b64decode(line.split()[1]).decode().split("\0")[:-1]
                    quickly = ["--model", "filter", "--preset", "chebycf-polynomial"] * (
                        words[0] == "train"
                    )
                    result = CliRunner().invoke(main, words + quickly, catch_exceptions=False)
                    line = result.output
                    print(result.exit_code, file=shell.stdin, flush=True)
                printed += line
        assert shell.returncode == status, printed
        return printed

    def served(self):
        """Whether the server offers the item, and knows the erased and the late customer."""
        digest = self.bash("sha256sum shop.graphcf").split()[0]
        eventually(lambda: self.server.get("/model")["sha256"] == digest)
        offered = self.server.post("/recommend", user="C1001", candidates=[RECALLED])["items"]
        known = (self.server.get("/recommend", user=u)["source"] == "model" for u in (ERASED, LATE))
        return bool(offered), *known

    def is_done(self):
        return next(self._blocks, None) is None


def test_recalls_and_erasures_outlast_a_training_and_a_rollback(database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATABASE", os.environ["GRAPHCF_TEST_POSTGRES"])
    monkeypatch.setenv("PGOPTIONS", "-c search_path=graphcf_page")
    shutil.copy(ROOT / "examples" / "shop.sh", tmp_path)
    with ExitStack() as stack:
        operator = Operator(stack)
        operator.next_block()  # going live
        assert '"source":"model"' in operator.next_block()
        assert operator.served() == (True, True, False)
        first_night = (tmp_path / "current").readlink()
        assert "no earlier night" in operator.bash("./shop.sh rollback", status=1)

        late_order = LATE, RECALLED, datetime.now(UTC)
        database.execute("INSERT INTO orders VALUES (0, %s, %s, %s)", late_order)
        operator.next_block()  # a recall and an erasure
        assert operator.served() == (False, False, True)

        operator.next_block()  # a training, and its rollback
        assert (tmp_path / "current").readlink() == first_night
        assert operator.served() == (False, False, True)
        nights = sorted((tmp_path / "nights").glob("*.graphcf"))
        assert [ERASED in graphcf.load(each).recommend_all(1)["user"] for each in nights] == [0, 0]
        for path in filter(Path.is_file, tmp_path.rglob("*")):
            assert ERASED.encode() not in path.read_bytes(), path

        operator.next_block()  # the end of the recall
        assert operator.served() == (True, False, True)
        assert operator.server.metric("model_refusals_total") == 0
        assert operator.is_done()
