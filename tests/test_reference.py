"""The manual's links lead somewhere, and its reference agrees with the code."""

import re
from importlib import import_module
from urllib.parse import unquote, urlsplit

import pytest
from manual import PAGES, ROOT, nodes, rows, text_of

from graphcf.core.settings import Settings
from graphcf.models import MODELS
from graphcf.models.model import preset_names

CONFIGURATION = "docs/configuration.md"


def anchors(page):
    """As GitHub makes them."""
    titles = (text_of(heading).lower() for heading in nodes(page, "heading"))
    return {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    broken = []
    for node in nodes(page, "link", "image"):
        link = urlsplit(node.attrs.get("href") or node.attrs["src"])
        target = (ROOT / page).parent / unquote(link.path) if link.path else ROOT / page
        if not link.scheme and not (
            target.exists() and (not link.fragment or unquote(link.fragment) in anchors(target))
        ):
            broken.append(link.geturl())
    assert not broken


def groups(parent=Settings):
    for group in parent.__subclasses__():
        if group.__module__.startswith("graphcf."):
            yield from (group, *groups(group))


def spelt(value):
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:,.10g}".replace("-", "−")
    return value or ""


def range_of(schema):
    schema = schema.get("anyOf", [schema])[0]
    if "enum" in schema:
        return ", ".join(schema["enum"])
    if schema["type"] == "boolean":
        return "true, false"
    if schema["type"] == "array":
        return f"{schema.get('minItems', 0)} to {schema['maxItems']} entries"
    low, high = (
        spelt(schema[end])
        if end in schema
        else f"{word} {spelt(schema['exclusive' + end.title()])}"
        for end, word in (("minimum", "above"), ("maximum", "below"))
    )
    return f"{low} to {high}"


def test_every_setting_is_listed_once_with_its_base_value_and_range():
    import_module("graphcf.selection.als")
    in_code = {
        (name, spelt(schema.get("default")), range_of(schema))
        for group in groups()
        for name, schema in group.model_json_schema().get("properties", {}).items()
    }
    listed = [
        (name, base, values)
        for names, base, values in rows(CONFIGURATION, "Setting", "Base", "Range")
        for name in names.split(", ")
    ]
    assert sorted(listed) == sorted(in_code)


def test_every_preset_is_listed():
    listed = {
        (model, preset)
        for presets, models in rows(CONFIGURATION, "Preset", "Models")
        for preset in presets.split(", ")
        for model in models.split(", ")
    }
    assert listed == {(model, preset) for model in MODELS for preset in preset_names(model)}
