import csv
import json
import re
import shutil
import tempfile
import tomllib
from pathlib import Path

import pytest
from manual import text_of
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

import graphcf
from graphcf.selection import tuning

COMPARE = "compare orders.csv --no-als --threads 1"
TUNE = "tune orders.csv --model mf --set dim=4 --set epochs=3 --threads 1"


@pytest.fixture(autouse=True)
def log(orders, tmp_path):
    shutil.copy(orders, tmp_path)


def test_compare_runs_auto_by_default(cli):
    output = cli(f"{COMPARE} --out r.html --budget 0.5 --at 2024-10-01 -k 5").stdout
    rows = re.findall(r"(?m)^(\S+)(?: \(baseline\))? +0\.\d{4}  0\.\d{4}-0\.\d{4} ", output)
    assert sorted(rows) == ["auto", "popular", "recent"]
    assert "ndcg@5" in output
    page = Path("r.html").read_text(encoding="utf-8")
    assert "Model comparison: orders.csv" in page
    assert "from 2024-10-01" in page
    assert "budget&nbsp;=&nbsp;0.5" in page


def test_a_tuned_config_scores_the_same_in_train_and_in_compare(cli):
    cli("split orders.csv --out s")
    cli(f"{TUNE.replace('orders', 's/train')} --trials 2 --repeats")
    cli("train s/train.csv --config mf.tuned.toml --out m.graphcf --threads 1")
    config = tomllib.loads(Path("mf.tuned.toml").read_text(encoding="utf-8"))
    assert {"model": "mf"} | graphcf.load("m.graphcf").recipe["settings"] == config
    expected = json.loads(cli("evaluate m.graphcf s/test.csv --json").stdout)["ndcg@20"]
    line = "s/train.csv --test s/test.csv --config mf.tuned.toml --repeats --json --out r.html"
    models = json.loads(cli(COMPARE.replace("orders.csv", line)).stdout)["models"]
    assert models["mf.tuned.toml"]["metrics"]["ndcg@20"]["mean"] == pytest.approx(expected)


def test_lists_and_a_model_file_from_the_other_commands(cli):
    cli("split orders.csv --out s")
    cli("train s/train.csv --model filter --preset gf-cf --out old.graphcf --threads 1")
    cli("recommend old.graphcf --all -k 20 --out served.parquet")
    line = f"{COMPARE} --out r.html --model old.graphcf --lists now=served.parquet"
    found = json.loads(cli(f"{line} --json").stdout)
    assert (found["against"], found["decision"]) == ("now", "unclear")
    assert found["models"]["now"]["metrics"] == found["models"]["old.graphcf"]["metrics"]
    assert "lists-{fold}.csv" in cli(f"{line} --folds 2", 1).stderr


def test_several_files_are_one_log_and_named_ones_are_one_table(cli):
    header, *rows = Path("orders.csv").read_text(encoding="utf-8").splitlines(keepends=True)
    Path("day=1.csv").write_text("".join([header, *rows[::2]]), encoding="utf-8")
    Path("day=2.csv").write_text("".join([header, *rows[1::2]]), encoding="utf-8")
    Path("deep").mkdir()
    Path("deep/f.toml").write_text('model = "filter"\npreset = "gf-cf"')
    flags = "--no-als --threads 1 --json --config deep/f.toml --out r.html"
    one = json.loads(cli(f"compare day=1.csv day=2.csv {flags}").stdout)
    tables = "--out t.csv --out t.md --out t.tex"
    line = f"compare whole=orders.csv '@_&|%=day=1.csv' {flags} {tables}"
    whole, half = json.loads(cli(line).stdout)["data"].values()
    ours, alone = whole["models"]["f.toml"], one["models"]["f.toml"]
    assert ours["metrics"] == alone["metrics"] != half["models"]["f.toml"]["metrics"]
    assert ours["against_baseline"]["p_value"] > alone["against_baseline"]["p_value"]

    mean = ours["metrics"]["ndcg@20"]["mean"]
    with Path("t.csv").open(encoding="utf-8") as file:
        found = {tuple(row.values())[:3]: row for row in csv.DictReader(file)}
    assert float(found["whole", "returning", "f.toml"]["ndcg"]) == pytest.approx(mean)
    assert ("'@_&|%", "history", "item cosine") in found
    tokens = MarkdownIt().enable("table").parse(Path("t.md").read_text(encoding="utf-8"))
    head, *_, last = (
        [*map(text_of, row.children)] for row in SyntaxTreeNode(tokens).walk() if row.type == "tr"
    )
    assert head[-1] == "@_&|% ndcg@20"
    assert last[2].startswith(f"{mean:.4f} ± ") and last[2].endswith("↑")
    latex = Path("t.tex").read_text(encoding="utf-8")
    assert r"\multicolumn{2}{c}{@\_\&\textbar{}\%}" in latex
    assert rf"$\mathbf{{{mean:.4f}}}_" in latex


def test_a_failed_model_is_reported_after_the_rest(cli):
    result = cli(f"{COMPARE} --out r.html --time-col none --model recent", 1)
    assert "popular (baseline)" in result.stdout
    assert "recent failed" in Path("r.html").read_text(encoding="utf-8")


def test_a_report_whose_folder_has_gone_is_saved_elsewhere(cli, monkeypatch, tmp_path):
    fit = graphcf.Recent._fit
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(graphcf.Recent, "_fit", lambda *args: Path("out").rmdir() or fit(*args))
    Path("out").mkdir()
    result = cli(f"{COMPARE} --model popular --out out/r.html", 1)
    assert "popular (baseline)" in result.stdout
    spare = re.search(r"The report is in (\S+) instead", result.stderr)[1]
    assert "</html>" in Path(spare).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{COMPARE} --out orders.csv", "also an input"),
        (f"{COMPARE} --out r.pdf", "prints as a PDF"),
        (f"{COMPARE} --out r.html --test a.csv --test b.csv", "given twice"),
        (f"{COMPARE} --out nowhere/r.html", "does not exist"),
        (f"{COMPARE} --out r.html --model nope", "Unknown model"),
        (f"{COMPARE} --out r.html --test orders.csv --at 2024-06-01", "Drop one"),
        (f"{COMPARE} --out r.html --budget -1", "budget"),
        (f"{COMPARE} --out r.html --against nope", "Choose from auto"),
        (f"{COMPARE} --out r.html --folds 2 --test orders.csv", "Drop one"),
        (f"{COMPARE} --out r.html --lists a=gone.csv", "No file matches"),
        (f"{COMPARE} --out r.html --model gone.graphcf", "gone.graphcf"),
        (f"{COMPARE} --out r.html b=orders.csv", "Write each as NAME=FILE"),
        ("compare a=orders.csv b=orders.csv --out r.html --test c=orders.csv", "among a, b"),
        (f"{TUNE} --out orders.csv", "also an input"),
        (f"{TUNE} --set dims=3", "Did you mean 'dim'"),
        (f"{TUNE} --trials 0", "trials is 0"),
        ("tune orders.csv --model popular", "no search space"),
    ],
)
def test_mistakes_are_refused_before_reading(cli, snapshot, line, message):
    before = snapshot()
    error = cli(line, 1).stderr
    assert message in error
    assert "Kept" not in error
    assert snapshot() == before


def test_ctrl_c_keeps_the_best_so_far(cli, monkeypatch):
    cli(f"{TUNE} --trials 2 --out two.toml")
    calls, run = [], tuning._trial

    def interrupted(*args):
        calls.append(args)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return run(*args)

    monkeypatch.setattr(tuning, "_trial", interrupted)
    assert "2 complete" in cli(f"{TUNE} --out cut.toml", 130).stdout
    assert Path("cut.toml").read_bytes() == Path("two.toml").read_bytes()
    assert "3 complete" in cli(f"{TUNE} --out cut.toml --trials 3 --resume").stdout
    assert len(calls) == 4
