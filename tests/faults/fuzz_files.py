"""Fuzzing targets for models and checkpoints: damaged bytes, and bad values with good checksums."""

import copy
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

import graphcf
from graphcf.core.tensorfile import read_tensors, write_tensors
from graphcf.io.synthetic import shop_log
from graphcf.io.writing import write_rows
from graphcf.training.checkpoint import Checkpoint

SMALL = {"dim": 4, "epochs": 2, "init": "normal"}
PARTS = [{"model": "filter"}, {"model": "mf", "stop_at": 1, "half_life": 90, **SMALL}]
MODELS = {
    "vectors": lambda: graphcf.MF(stop_at=1, **SMALL),
    "table": lambda: graphcf.Filter(preset="chebycf-polynomial"),
    "blend": lambda: graphcf.Auto(parts=PARTS, trend=0.2, repeats=True),
    "popularity": graphcf.Popular,
}
JUNK = [None, True, -1, 0, 0.5, 10**30, float("nan"), "", "x", [], [[]], [1, 2], {}, {"x": 1}]


@cache
def data():
    write_rows([shop_log(6)], "orders.csv")
    return graphcf.read("orders.csv")


@cache
def model_bytes(kind):
    MODELS[kind]().fit(data(), threads=1).save("sound")
    return Path("sound").read_bytes()


@cache
def checkpoints():
    """The file after each step of a fit with trials, and so with a kept model."""
    written, write = [], Checkpoint.write

    def keep(checkpoint, *contents):
        write(checkpoint, *contents)
        written.append(checkpoint.path.read_bytes())

    with mock.patch.multiple(Checkpoint, write=keep, is_due=lambda _: True):
        fit("sound")
    return written


def fit(path, **arguments):
    with mock.patch("graphcf.models.model.MOST_TRIALS", 2):
        return graphcf.MF(**SMALL).fit(data(), threads=1, checkpoint=path, **arguments)


def bad_array(draw, array):
    way = draw.randrange(4)
    if way == 0:
        return array.astype(draw.choice(["?", "u1", "i4", "i8", "u8", "f2", "f4", "f8"]))
    if way == 1 or not array.size:
        flat = array.ravel()
        shapes = array[1:], array[:0], array[::-1], array[None], array[..., None], array[..., :1]
        return draw.choice([*shapes, flat, np.tile(flat, 2), np.array(1, array.dtype)])
    if array.dtype.kind == "f":
        values = [np.nan, np.inf, np.finfo(array.dtype).max, np.finfo(array.dtype).tiny, 0, -1]
    else:
        values = [np.iinfo(array.dtype).max, np.iinfo(array.dtype).min, 0, array.max() + 1]
    changed = array.copy()
    changed.flat[draw.randrange(array.size) if way == 2 else slice(None)] = draw.choice(values)
    return changed


def spoil(draw, tree):
    """Replace or remove one value, at any depth."""
    key = draw.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if isinstance(tree[key], dict | list) and tree[key] and draw.random() < 0.85:
        spoil(draw, tree[key])
    elif draw.random() < 0.25:
        del tree[key]
    elif isinstance(tree[key], np.ndarray):
        tree[key] = bad_array(draw, tree[key])
    else:
        tree[key] = copy.deepcopy(draw.choice(JUNK))


def damaged_file(draw, content, kind):
    path, way, at = Path(kind), draw.random(), draw.randrange(len(content))
    path.unlink(missing_ok=True)  # the last case may still have it mapped
    if way < 0.05:
        content = content[:at]
    elif way < 0.1:
        content = content[:at] + bytes([content[at] ^ 1 << draw.randrange(8)]) + content[at + 1 :]
    path.write_bytes(content)
    if way >= 0.1:
        tensors, meta = read_tensors(path, kind)
        spoil(draw, tensors if way < 0.6 else meta)
        write_tensors(path, kind, tensors, meta)
    return path


def models(draw):
    model = graphcf.load(damaged_file(draw, model_bytes(draw.choice(list(MODELS))), "model"))
    (user,), items = data().users.decode([1]), data().items.decode([0, 1, 2])
    for use in (
        lambda: str(model.recommend(user)),
        lambda: model.recommend_all(popularity=draw.choice([0, -1])),
        lambda: model.recommend(user, history=items),
        lambda: model.similar_items(items[0]),
        lambda: model.similar_users(user),
        lambda: model.explain(user, items[0]),
        lambda: graphcf.update(model, data(), threads=1),
    ):
        with suppress(graphcf.GraphCFError):
            use()


def resuming(draw):
    fit(damaged_file(draw, draw.choice(checkpoints()), "checkpoint"), resume=True, curve="c.csv")


TARGETS = {target.__name__: target for target in (models, resuming)}
