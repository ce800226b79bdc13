"""`graphcf update` loses nothing, counts nothing twice, and reads as the model's log was read."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import graphcf

HEADER = "user,item,rating,date\n"
RATINGS = HEADER + "".join(
    f"u{user},{item},{1 if (user, item) == (0, 'b') else 5},2024-01-{10 + user}\n"
    for user in range(6)
    for item in "abcd"[: 2 + user // 2]
)


def write(name, text):
    Path(name).write_text(text)
    return name


def events(path="m"):
    return int(graphcf.load(path).data.events().counts().sum())


def listed(user, **options):
    return graphcf.load("m").recommend(user, **options)["item"]


@pytest.fixture
def rated(cli):
    flags = "--min-rating 4 --where \"item <> 'POST'\" --repeats --model popular"
    cli(f"train {write('log.csv', RATINGS)} --out m {flags}")


@pytest.mark.parametrize("interface", ["command", "python"])
def test_the_model_remembers_how_its_log_was_read(cli, rated, interface):
    rows = "u1,POST,5,2024-01-16\nu1,c,1,2024-01-16\nu2,a,1,2024-01-16\nu1,e,5,2024-01-16\n"
    write("new.csv", HEADER + rows)
    if interface == "command":
        cli("update m new.csv")
    else:
        graphcf.update(graphcf.load("m"), graphcf.read("new.csv")).save("m")
    assert sorted(listed("u0")) == ["a", "c", "d", "e"]
    assert sorted(listed("u1")) == ["a", "b", "d", "e"]
    assert "a" not in listed("u2", seen=True), "a later low rating overrules a high one"


def test_an_hour_of_nothing_but_low_ratings_is_kept(cli, rated):
    cli(f"update m {write('new.csv', HEADER + 'u1,c,1,2024-01-16')}")
    assert "c" not in listed("u1")


@pytest.mark.parametrize("text", ["", HEADER, HEADER + "u1,POST,5,2024-01-16\n", RATINGS])
def test_with_nothing_to_add_the_model_stays_as_it_was(cli, rated, text):
    before = Path("m").read_bytes()
    for out in "m", "copy":
        assert "Nothing to add" in cli(f"update m {write('new.csv', text)} --out {out}").stderr
        assert Path(out).read_bytes() == before


def test_an_older_event_of_a_known_pair_counts_once(cli, rated):
    before = events()
    for _ in range(2):
        cli(f"update m {write('new.csv', HEADER + 'u5,a,5,2024-01-11')}")
        assert events() == before + 1


def test_the_same_update_twice_without_times_counts_once(cli):
    write("log.csv", "user,item\na,x\nb,y\n"), write("new.csv", "user,item\na,x\nc,y\n")
    cli("train log.csv --out m --model popular")
    for _ in range(2):
        cli("update m new.csv")
        assert events() == 4


@pytest.mark.parametrize("data", ["", "new.csv", "empty.csv", "log.csv"])
def test_a_catalogue_is_taken_up_whole(cli, data):
    write("stock.csv", "item,name,stock\na,A,5\nb,B,5\nc,C,5\nd,D,5\n")
    cli(f"train {write('log.csv', RATINGS)} --out m --model popular --catalog stock.csv")
    write("stock.csv", "item,name,stock\na,A,5\nb,B,0\nc,C,\nd,D,5\nz,Z,9\n")
    write("empty.csv", HEADER), write("new.csv", HEADER + "u9,a,5,2024-01-16\n")
    cli(f"update m {data} --catalog stock.csv")
    assert sorted(listed("stranger", filters="stock>0")) == ["a", "d", "z"]
    assert json.loads(cli("inspect log.csv --catalog stock.csv --json").stdout)["items"] == 4


# Each child has imported everything before the barrier, so that all twenty truly start together.
TOGETHER = """
import os, sys, graphcf
from graphcf.cli.main import main
graphcf.update(graphcf.load("m"), graphcf.read("0.csv"), threads=1)
barrier, release = os.pipe()
for number in range(20):
    if not os.fork():
        os.close(release)
        os.read(barrier, 1)
        main(f"update m {number}.csv --out m --threads 1".split(), standalone_mode=False)
        os._exit(0)
os.close(release)
assert not any(os.wait()[1] for _ in range(20))
"""


def test_twenty_updates_at_once_lose_nothing(cli):
    cli(f"train {write('log.csv', RATINGS)} --out m --model popular")
    before = events()
    for number in range(20):
        write(f"{number}.csv", f"{HEADER}new{number},a,5,2024-01-16\n")
    command = [sys.executable, "-W", "ignore", "-c", TOGETHER]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Added 1 user,") == 20
    assert events() == before + 20
