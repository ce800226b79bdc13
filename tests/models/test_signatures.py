"""help(), editors and type checkers see every setting of every model."""

import inspect
import pydoc
import re
from pathlib import Path

import pytest
import torch
from block_data import blocks

import graphcf
from graphcf.core.describing import FROM_DATA
from graphcf.models import MODELS
from graphcf.selection.als import ALS

every_class = pytest.mark.parametrize("kind", [*MODELS.values(), ALS, graphcf.TorchModel])


def untrained(kind, **settings):
    return kind(torch.nn.Identity(), **settings) if kind is graphcf.TorchModel else kind(**settings)


@every_class
def test_the_signature_has_each_setting_with_its_type_and_true_default(kind):
    _, *parameters = inspect.signature(kind).parameters.values()
    assert all(p.kind == p.KEYWORD_ONLY and p.annotation is not p.empty for p in parameters)
    defaults = {p.name: p.default for p in parameters}
    for name, value in untrained(kind).settings_for(blocks()[0]).items():
        assert defaults[name] in (value, FROM_DATA) or isinstance(value, list), name


@every_class
def test_help_describes_each_setting(kind):
    text = pydoc.render_doc(kind, renderer=pydoc.plaintext)
    for name in list(inspect.signature(kind).parameters)[1:]:
        assert re.search(rf"\b{name} = .+: \S", text), name


def test_defaults_that_follow_the_data_say_so():
    shown = inspect.signature(graphcf.LightGCN).parameters
    assert repr(shown["temperature"].default) == "<follows the data>"
    assert (shown["lr"].default, shown["dim"].default) == (0.05, 64)


@every_class
def test_completion_offers_only_what_users_need(kind):
    offered = {name for name in dir(untrained(kind)) if not name.startswith("_")}
    needed = {"fit", "settings_for", "name", "preset", "given"}
    assert offered - {"trainer", "module", "exact_scorer", "table_scorer"} == needed


def test_only_a_given_setting_is_an_attribute():
    model = graphcf.LightGCN(dim="32")
    assert model.dim == 32
    with pytest.raises(AttributeError, match="settings_for"):
        model.lr  # noqa: B018


def test_a_misspelt_or_mistyped_setting_is_a_type_error(tmp_path, monkeypatch):
    from mypy import api

    right = [
        'graphcf.LightGCN("equations", dim=32, layers=2, temperature=0.2, repeats=True)',
        'graphcf.NGCF(layers=[64, 32], variant="code")',
        'graphcf.UltraGCN(preset="gowalla", item_weight=0)',
        'graphcf.Auto(budget=60, parts=[{"model": "mf"}])',
        "graphcf.TorchModel(object(), dim=8)",
        "graphcf.Recent(half_life=7)",
        "ALS(factors=8)",
    ]
    wrong = [
        "graphcf.LightGCN(dimm=32)",
        'graphcf.LightGCN(dim="wide")',
        'graphcf.NGCF(init="zeros")',
        "graphcf.MF(layers=2)",
        "graphcf.Filter(lr=0.1)",
        "graphcf.Auto(dim=8)",
        "graphcf.Popular(half_life=7)",
        "graphcf.TorchModel(dim=8)",
        "ALS(factor=8)",
    ]
    lines = ["import graphcf", "from graphcf.selection.als import ALS", *right, *wrong]
    (tmp_path / "use.py").write_text("\n".join(lines))
    # Only the package itself is read, which takes a few seconds in place of a minute.
    monkeypatch.setenv("MYPYPATH", str(Path(graphcf.__file__).parents[1]))
    monkeypatch.chdir(tmp_path)
    report = api.run(["use.py", "--no-site-packages", "--follow-imports=silent"])[0]
    assert {lines[int(n) - 1] for n in re.findall(r"use\.py:(\d+): error", report)} == set(wrong)
