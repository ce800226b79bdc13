"""The manual's links lead somewhere, and its reference agrees with the code."""

import re
from urllib.parse import unquote, urlsplit

import pytest
import settings_tables
from manual import PAGES, ROOT, nodes, rows, text_of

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


def test_the_tables_of_settings_are_the_declared_ones():
    """If they are not, run tests/support/settings_tables.py."""
    text = settings_tables.PAGE.read_text(encoding="utf-8")
    assert text == settings_tables.rewritten(text)
    listed = [name for names in settings_tables.TABLE.findall(text) for name in names.split(", ")]
    assert sorted(listed) == sorted(settings_tables.declared())


def test_every_preset_is_listed():
    listed = {
        (model, preset)
        for presets, models in rows(CONFIGURATION, "Preset", "Models")
        for preset in presets.split(", ")
        for model in models.split(", ")
    }
    assert listed == {(model, preset) for model in MODELS for preset in preset_names(model)}
