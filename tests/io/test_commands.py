import json

import pytest
from click.testing import CliRunner
from logs import ROWS, as_csv, contents, names_of

from graphcf import read
from graphcf.cli.main import main


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "train.csv"
    path.write_text(as_csv([*ROWS, ["=u", "@i", "\x1b[2J=Mug", 1, ROWS[-1][4]]]), "utf-8")
    return path


def test_inspect_reads_standard_input_and_prints_json():
    result = run("inspect", "-", "--json", input=as_csv().encode("utf-16"))
    summary = json.loads(result.stdout)
    assert [summary[key] for key in ("rows", "users", "items", "pairs")] == [6, 2, 3, 4]
    assert summary["repeat_share"] == pytest.approx(1 / 5)
    assert summary["first_time"] == "2023-01-02 08:26:00"
    assert summary["item_degrees"] == {"1": 2, "2-3": 1}
    assert summary["popular"][0] == {"item": "007", "users": 2, "name": "Crème brûlée dish"}
    assert "user = CustomerID, item = StockCode" in result.stderr


def test_inspect_shows_skips_and_keeps_control_codes_from_the_terminal(log):
    result = run("inspect", log, color=True)
    assert "1  negative quantity (a return)" in result.stdout
    assert "\x1b" not in result.output


@pytest.mark.parametrize("method", ["time", "random", "last"])
@pytest.mark.parametrize("raw", [[], ["--raw"]])
def test_split_writes_the_halves_that_python_gives(log, tmp_path, method, raw):
    assert run("split", log, "--out", tmp_path / "out", "--method", method, *raw).exit_code == 0
    for name, half in zip(("train", "test"), read(log).split(method), strict=True):
        written = read(tmp_path / "out" / f"{name}.csv")
        assert (contents(written), names_of(written)) == (contents(half), names_of(half))


def test_split_counts_the_test_pairs_that_no_model_can_find(log, tmp_path):
    result = run("split", log, "--out", tmp_path / "out", "--at", "2023-03-01")
    assert "1 test pairs have a user who is not" in result.stdout
    assert "1 test pairs repeat" in result.stdout


def test_split_does_not_replace_its_input(log):
    before = log.read_bytes()
    result = run("split", log.parent / "*.csv", "--out", log.parent)
    assert (result.exit_code, log.read_bytes()) == (1, before)
    assert "also an input" in result.stderr


TYPED = """user,item,rating,event,order_id,date
u,a,5,view,o1,2024-01-01
u,b,1,view,o1,2024-01-01
v,a,4,=buy,o2,
v,c,-1,,,2024-01-02
w,c,5,dislike,o3,2024-01-02
w,d,5,cart,o3,2024-01-02
w,a,5,impression,o3,2024-01-02
u,c,4.5,=buy,o4,2024-01-03
v,b,0,view,o5,2024-01-03
"""


def rows_of(data):
    events = data.events()
    ids = data.all_users.decode(events.users), data.all_items.decode(events.items)
    types = [events.type_names[each] for each in events.types]
    baskets = [-1 if each < 0 else events.baskets.tolist().index(each) for each in events.baskets]
    return list(
        zip(*ids, types, baskets, events.times, events.weights, events.avoided, strict=True)
    )


def test_split_writes_files_that_read_back_as_the_same_events(tmp_path):
    (path := tmp_path / "log.csv").write_text(TYPED)
    path.chmod(0o600)
    flags = ["--min-rating", 4, "--avoid", "cart", "--avoid", "impression", "--at", "2024-01-03"]
    assert run("split", path, "--out", tmp_path / "out", *flags).exit_code == 0
    halves = read(path, min_rating=4, avoid=["cart", "impression"]).split(at="2024-01-03")
    for name, half in zip(("train", "test"), halves, strict=True):
        assert rows_of(read(written := tmp_path / "out" / f"{name}.csv")) == rows_of(half)
        assert written.stat().st_mode & 0o077 == 0


def test_inspect_counts_the_types_and_only_what_is_learned_from():
    result = run("inspect", "-", "--json", "--min-rating", 4, input=TYPED)
    summary = json.loads(result.stdout)
    assert [summary[key] for key in ("rows", "users", "items", "pairs")] == [9, 3, 3, 4]
    assert summary["events"] == {
        "view": 3,
        "=buy": 2,
        "": 1,
        "cart": 1,
        "dislike": 1,
        "impression": 1,
    }
    assert (summary["first_time"], sum(summary["skipped"].values())) == ("2024-01-01 00:00:00", 5)
    assert "Event types: view (3), =buy (2)" in result.stderr


def test_inspect_describes_a_log_of_dislikes_alone():
    result = run("inspect", "-", input="user,item,event\nu,a,dislike\n")
    assert (result.exit_code, "pairs    0" in result.stdout) == (0, True)
