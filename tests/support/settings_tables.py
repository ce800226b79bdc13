"""Writes the tables of docs/configuration.md from the declared settings. Run it after a change."""

import re
from importlib import import_module
from pathlib import Path

from graphcf.core.describing import allowed, meaning, spelt
from graphcf.core.settings import Settings

PAGE = Path(__file__).parents[2] / "docs" / "configuration.md"
TABLE = re.compile(r"(?s)<!-- settings of (.*?) -->\n.*?<!-- end -->")


def declared(parent=Settings):
    """The package's classes that declare settings, by name."""
    import_module("graphcf.selection.als")
    import_module("graphcf.models.torch_model")
    found = {}
    for group in parent.__subclasses__():
        if group.__module__.startswith("graphcf.") and group._own_fields:
            found[group.__name__] = group
        found |= declared(group)
    return found


def rewritten(text):
    def table(match):
        groups = (declared()[name] for name in match[1].split(", "))
        rows = [
            f"| `{field.name}` | {spelt(field.default)} | {allowed(field)} | {meaning(field)} |"
            for group in groups
            for field in group._own_fields.values()
        ]
        head = f"<!-- settings of {match[1]} -->", "| Setting | Base | Range | Meaning |"
        return "\n".join([*head, "|---|---|---|---|", *rows, "<!-- end -->"])

    return TABLE.sub(table, text)


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
