"""The manual's pages, parsed."""

from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(p.relative_to(ROOT).as_posix() for p in ROOT.glob("docs/*.md"))]


@cache
def _tree(path):
    return SyntaxTreeNode(MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8")))


def nodes(page, *kinds):
    return [node for node in _tree(ROOT / page).walk() if node.type in kinds]


def text_of(node):
    """Without its markup."""
    return "".join(each.content for each in node.walk() if each.type in ("text", "code_inline"))


def blocks(page):
    """The language and the code of each fenced block."""
    return [(node.info, node.content) for node in nodes(page, "fence")]


def rows(page, *header):
    """Of all the tables whose first columns have these titles."""
    found = []
    for table in nodes(page, "table"):
        first, *rest = ([*map(text_of, n.children)] for n in table.walk() if n.type == "tr")
        if tuple(first[: len(header)]) == header:
            found += [tuple(row[: len(header)]) for row in rest]
    return found
