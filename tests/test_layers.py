"""Imports point one way: a package imports only from those before it."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import graphcf

SOURCE = Path(graphcf.__file__).parent
LAYERS = [
    "core",
    "data",
    "io",
    "backends",
    "graph",
    "encoders",
    "objectives",
    "scoring",
    "content",
    "ranker",
    "recommend",
    "evaluation",
    "training",
    "search",
    "models",
    "selection",
    "server",
    "cli",
]
# The package's front doors, which reach everything.
ENTRIES = {SOURCE / "__init__.py", SOURCE / "__main__.py"}


def imported(path):
    """Every dotted name, with those inside functions and under TYPE_CHECKING."""
    package = ".".join(path.relative_to(SOURCE.parent).parent.parts)
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def height(part):
    """Of the name after `graphcf.`. A public one, such as `load`, is as high as its home."""
    if not (SOURCE / part).is_dir():
        part = graphcf._HOMES.get(part, "core").partition(".")[0]
    return LAYERS.index(part)


def test_every_package_has_a_place():
    assert {path.parent.name for path in SOURCE.glob("*/*.py")} == set(LAYERS)


def test_imports_point_one_way():
    upwards = [
        f"{path.relative_to(SOURCE)} imports {name}"
        for path in sorted(set(SOURCE.rglob("*.py")) - ENTRIES)
        for name in imported(path)
        if name.startswith("graphcf.")
        and height(name.split(".")[1]) > height(path.relative_to(SOURCE).parts[0])
    ]
    assert not upwards
