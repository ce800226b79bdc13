"""The manual's examples run as they are written."""

import re
from pathlib import Path

import pytest

from graphcf.data.synthetic import shop_log
from graphcf.data.writing import write_rows

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/cli.md", "docs/python.md", "docs/lists.md", "docs/auto.md"]
)
def test_examples_run(cli, page):
    write_rows([shop_log(30)], "orders.csv")
    blocks = re.findall(r"(?s)```(sh|python)\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"))
    assert blocks
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for line in re.findall(r"(?m)^graphcf ([^#\n]*)", code if language == "sh" else ""):
            cli(line)
