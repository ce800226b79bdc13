"""docs/limits.md states the figures that the code has, and all of them."""

import re
from importlib import import_module
from pathlib import Path

import pytest

import graphcf
from graphcf.cli.main import main
from graphcf.io.columns import dictionary
from graphcf.server import limits

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
ROWS = {
    "MAX_ID_BYTES": "An id in a table",
    "MAX_TYPES": "Event types in a log",
    "MAX_LINE_BYTES": "A line of a table",
    "MAX_COLUMNS": "Columns of delimited text",
    "MAX_TITLE_ROWS": "Title rows and the header",
    "MAX_IDS": "Users; items",
    "MAX_ID_FILE_BYTES": "A file of ids",
    "MAX_CONFIG_BYTES": "A config file",
    "MAX_HEADER_BYTES": "A model file's header",
    "MAX_K": "`-k`",
    "MAX_CUTOFFS": "Values of `-k` in one evaluation",
    "MAX_POPULARITY": "`--popularity`, above or below 0",
    "MAX_BOOST": "A `--boost`, above or below 0",
    "MAX_RUNS": "`--folds`; `--seeds`",
    "MAX_THREADS": "`--threads`",
    "MAX_DRAWS_PER_STEP": "Items drawn in one step",
    "_MAX_TOKEN_BYTES": "The token file",
    "MAX_WIDTH": "An embedding's or a layer's width",
    "MAX_LAYERS": "Layers",
    "MAX_NEGATIVES": "Negatives",
    "BODY_BYTES": "The body",
    "HEAD_BYTES": "The URL and headers, roughly",
    "K": "`k`",
    "HISTORY": "One `history` or `cart`",
    "CANDIDATES": "`candidates`",
    "ALLOW_OR_DENY": "`allow`; `deny`",
    "FILTERS": "`filters`; `max_per`; `boost`",
    "TEXT": "An id or a filter",
    "SEARCH": "`q`",
    "BATCH_USERS": "Users in a batch",
    "BATCH_ROWS": "A batch's users × `k`",
    "BATCH_PAIRS": "A batch's histories together, stored and sent",
    "BATCH_SCORES": "A batch's users × the model's items",
}
NOT_ON_INPUT = {"_MAX_PADDED_WIDTH", "MAX_CELLS"}
UNITS = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def constants():
    root = Path(graphcf.__file__).parent
    found = {name: value for name, value in vars(limits).items() if name.isupper()}
    for path in root.rglob("*.py"):
        for name in re.findall(r"(?m)^(_?MAX_\w+) =", path.read_text(encoding="utf-8")):
            parts = path.relative_to(root.parent).with_suffix("").parts
            found[name] = getattr(import_module(".".join(parts).removesuffix(".__init__")), name)
    return {name: value for name, value in found.items() if name not in NOT_ON_INPUT}


def stated(label):
    ((figure, unit),) = re.findall(rf"(?m)^\| {re.escape(label)} \| ([\d,]+) ?(\w*)", PAGE)
    return int(figure.replace(",", "")) * UNITS.get(unit, 1)


def test_every_limit_is_stated_with_its_figure():
    assert {name: stated(label) for name, label in ROWS.items()} == constants()


@pytest.mark.parametrize("flag", ["--seed", "--workers"])
def test_a_flag_is_stated_with_its_figure(flag):
    options = [*main.commands["train"].params, *main.commands["serve"].params]
    assert {option.type.max for option in options if flag in option.opts} == {stated(f"`{flag}`")}


def test_more_ids_than_an_index_can_hold_are_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(dictionary, "MAX_IDS", 2)
    (path := tmp_path / "log.csv").write_text("user,item\nann,tea\nbob,tea\n")
    assert len(graphcf.read(path).users) == 2
    path.write_text("user,item\nann,tea\nbob,tea\ncy,tea\n")
    with pytest.raises(graphcf.DataError, match="over 2 distinct"):
        graphcf.read(path)
