import os
import sqlite3
import traceback
from contextlib import closing
from datetime import datetime
from pathlib import PureWindowsPath
from urllib.parse import urlsplit

import numpy as np
import psycopg
import pytest
from click.testing import CliRunner
from logs import EXPECTED, HEADER, ROWS, contents, pairs_of

from graphcf import read
from graphcf.cli.main import main
from graphcf.cli.output import Output
from graphcf.core.errors import DataError, GraphCFError, OutputError
from graphcf.io.sources.databases import sqlite_uri
from graphcf.io.writing import write_rows

LISTS = {"user": ["007", "=1"], "item": [1, 2], "score": np.array([0.5, 2], dtype=np.float32)}
LIST_ROWS = [("007", 1, 0.5), ("=1", 2, 2.0)]


@pytest.fixture
def postgres():
    if "GRAPHCF_TEST_POSTGRES" not in os.environ:
        pytest.skip("no PostgreSQL server: source .ci/postgres.sh, or set GRAPHCF_TEST_POSTGRES")
    return os.environ["GRAPHCF_TEST_POSTGRES"]


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A URL with the table `graphcf_events`, and a function that runs SQL there."""
    if request.param == "sqlite":
        url, mark = f"sqlite:///{tmp_path}/shop.db", "?"
        connection = sqlite3.connect(tmp_path / "shop.db", isolation_level=None)
    else:
        url, mark = request.getfixturevalue("postgres"), "%s"
        connection = psycopg.connect(url, autocommit=True)
    with closing(connection):
        types = ["text", "text", "text", "real", "timestamp"]
        columns = ", ".join(map(" ".join, zip(HEADER, types, strict=True)))
        connection.execute(f"CREATE TABLE graphcf_events ({columns})")
        insert = f"INSERT INTO graphcf_events VALUES ({', '.join([mark] * 5)})"
        for row in [*ROWS, [None, "7", None, 1, ROWS[0][4]]]:
            connection.execute(insert, [*row[:4], str(row[4])])
        yield url, connection.execute
        for table in ("graphcf_events", "graphcf_lists", '"a ""b""; --"'):
            connection.execute(f"DROP TABLE IF EXISTS {table}")


def test_a_query_reads_like_a_file(database):
    data = read(database[0], query="SELECT * FROM graphcf_events WHERE StockCode LIKE '%'; ")
    assert contents(data) == EXPECTED
    assert data.report.skipped["no user"] == 1


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM graphcf_events RETURNING *",
        "SELECT 1; COMMIT; DELETE FROM graphcf_events",
        "SELECT * FROM no_such_table",
    ],
)
def test_a_query_cannot_change_the_database(database, query):
    url, execute = database
    with pytest.raises(DataError, match="Nothing was changed"):
        read(url, query=query)
    assert execute("SELECT count(*) FROM graphcf_events").fetchall() == [(7,)]


def test_a_write_replaces_the_rows(database):
    url, execute = database
    write_rows([LISTS, LISTS], url, table='a "b"; --')
    write_rows([LISTS], url, table='a "b"; --')
    assert execute('SELECT * FROM "a ""b""; --"').fetchall() == LIST_ROWS


def test_a_failed_write_leaves_the_old_table_whole(database):
    url, execute = database
    write_rows([LISTS], url, table="graphcf_lists")
    other = LISTS | {"user": ["x", "y"]}

    def interrupted():
        yield other
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_rows(interrupted(), url, table="graphcf_lists")
    execute("CREATE UNIQUE INDEX graphcf_once ON graphcf_lists (item)")
    with pytest.raises(OutputError, match=r"(?i)unique"):
        write_rows([other, other], url, table="graphcf_lists")
    assert execute("SELECT * FROM graphcf_lists").fetchall() == LIST_ROWS


def test_a_table_of_something_else_is_not_replaced(database):
    url, execute = database
    with pytest.raises(OutputError, match="exists with the columns"):
        write_rows([LISTS], url, table="graphcf_events")
    assert execute("SELECT count(*) FROM graphcf_events").fetchall() == [(7,)]


def test_a_table_with_more_columns_is_not_replaced(database):
    url, execute = database
    write_rows([LISTS], url, table="graphcf_lists")
    with pytest.raises(OutputError, match="exists with the columns"):
        write_rows([{"user": ["x"], "item": [1]}], url, table="graphcf_lists")
    assert execute("SELECT * FROM graphcf_lists").fetchall() == LIST_ROWS


def test_events_in_and_lists_out(database, tmp_path):
    url, execute = database
    model = tmp_path / "shop.graphcf"
    printed = ""
    for arguments in (
        [
            "train",
            url,
            "--query",
            "SELECT * FROM graphcf_events",
            "--model",
            "popular",
            "--out",
            model,
        ],
        ["recommend", model, "--all", "--out", url, "--table", "graphcf_lists"],
    ):
        result = CliRunner().invoke(main, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
        printed += result.output
    lists = execute('SELECT "user", item, name FROM graphcf_lists ORDER BY 1').fetchall()
    assert lists == [("13047", "7", "Mug, large"), ("17850", "85123A", 'Café table 12"')]
    if password := urlsplit(url).password:
        assert password not in printed
        assert not any(password.encode() in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    "password", ["hunter2", "hunter2%zz", "x@hunter2", "x/hunter2", "?hunter2"]
)
def test_a_wrong_password_is_not_repeated(postgres, password):
    url = postgres.replace(urlsplit(postgres).password, password)
    for use in (lambda: read(url, query="SELECT 1"), lambda: write_rows([LISTS], url, table="t")):
        with pytest.raises(GraphCFError) as caught:
            use()
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("url", ["mysql://a:hunter2@db/x", "https://db/x.csv?key=a@hunter2"])
def test_other_urls_are_refused_without_their_secrets(url):
    with pytest.raises(GraphCFError, match="nothing is downloaded") as caught:
        read(url, query="SELECT 1")
    assert "hunter2" not in str(caught.value)


@pytest.fixture
def role(postgres):
    """The URL of a role that may create nothing, and a function that runs SQL as the owner."""
    password = urlsplit(postgres).password
    with psycopg.connect(postgres, autocommit=True) as owner:
        owner.execute(f"CREATE ROLE graphcf_clerk LOGIN PASSWORD '{password}'")
        owner.execute("CREATE SCHEMA graphcf_shop")
        owner.execute("GRANT USAGE ON SCHEMA graphcf_shop TO graphcf_clerk")
        yield (
            postgres.replace(f"//{urlsplit(postgres).username}:", "//graphcf_clerk:"),
            owner.execute,
        )
        owner.execute("DROP SCHEMA graphcf_shop CASCADE; DROP ROLE graphcf_clerk")


def test_a_query_selects_by_the_time_zone_of_its_role(role):
    url, execute = role
    execute("ALTER ROLE graphcf_clerk SET TimeZone = 'Asia/Kolkata'")
    rows = "('a', 'x', timestamptz(3) '2024-01-01 20:00Z'), ('b', 'y', '2024-01-02 20:00Z')"
    query = f"SELECT * FROM (VALUES {rows}) AS t(user_id, item, ts) WHERE ts::date = '2024-01-02'"
    assert contents(read(url, query=query)) == {("a", "x"): (None, datetime(2024, 1, 1, 20))}


@pytest.mark.parametrize("where", ["paid", "paid = true", "paid = 't'"])
def test_booleans_arrive_as_booleans(postgres, where):
    query = "SELECT * FROM (VALUES (1, 1, true), (1, 2, false), (1, 3, NULL)) t(uid, item, paid)"
    assert pairs_of(read(postgres, query=query, where=where)) == {("1", "1")}
    liked = query.replace("paid", "liked").replace(", (1, 3, NULL)", "")
    assert pairs_of(read(postgres, query=liked)) == {("1", "1")}


def test_an_existing_table_needs_no_right_to_create(role):
    url, execute = role
    execute('CREATE TABLE graphcf_shop.lists ("user" text, item bigint, score real)')
    execute("GRANT INSERT, DELETE ON graphcf_shop.lists TO graphcf_clerk")
    Output(url, "graphcf_shop.lists", False, [])
    write_rows([LISTS], url, table="graphcf_shop.lists")
    assert execute("SELECT * FROM graphcf_shop.lists").fetchall() == LIST_ROWS


@pytest.mark.parametrize(
    ("setup", "table", "message"),
    [
        ("SELECT", "missing", "permission denied for schema"),
        ("REVOKE DELETE ON graphcf_shop.lists FROM graphcf_clerk", "lists", "permission denied"),
        ("REVOKE INSERT ON graphcf_shop.lists FROM graphcf_clerk", "lists", "permission denied"),
        ("ALTER ROLE graphcf_clerk SET default_transaction_read_only = on", "lists", "read-only"),
    ],
)
def test_rights_are_checked_before_the_work(role, setup, table, message):
    url, execute = role
    execute("CREATE TABLE graphcf_shop.lists (item bigint)")
    execute("GRANT ALL ON graphcf_shop.lists TO graphcf_clerk")
    execute(setup)
    with pytest.raises(OutputError, match=message):
        Output(url, f"graphcf_shop.{table}", False, [])


def test_the_check_leaves_no_table(database):
    url, execute = database
    Output(url, "graphcf_lists", False, [])
    with pytest.raises((sqlite3.Error, psycopg.Error), match="graphcf_lists"):
        execute("SELECT * FROM graphcf_lists")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("schema=public", "'schema'.*search_path"),
        ("sslmode=disable&pgbouncer=true", "'pgbouncer'"),
        ("password=x&hunter2=y", "Percent-encode"),
    ],
)
def test_an_unknown_url_parameter_is_named(postgres, parameters, message):
    with pytest.raises(GraphCFError, match=message) as caught:
        read(f"{postgres}?{parameters}", query="SELECT 1")
    assert "hunter2" not in str(caught.value)


def test_sqlite_opens_a_path_on_a_windows_share(tmp_path):
    assert sqlite_uri(PureWindowsPath(r"\\nas\sales\a b.db")) == "file:////nas/sales/a%20b.db"
    assert sqlite_uri(PureWindowsPath(r"C:\a#.db")) == "file:///C:/a%23.db"
    # Elsewhere too, a path may start with two slashes.
    write_rows([LISTS], f"/{tmp_path}/a?.db", table="lists")
    assert len(read(f"/{tmp_path}/a?.db", query="SELECT user, item FROM lists")) == 2
