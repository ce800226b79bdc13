"""NGCF's kernels against their plain forms, which tests/mathematics holds to autograd."""

import numpy as np
import pytest
from kernel_inputs import assert_close

from graphcf.backends.cpu.backend import CpuBackend
from graphcf.encoders.ngcf_layer import (
    Form,
    Layer,
    ngcf_layer,
    ngcf_layer_backward,
    place_columns,
    place_columns_backward,
)

PLAIN = CpuBackend(1, fused=False)
FORMS = {"paper": (Form(1.0, False, 0.2), 0.0), "code": (Form(0.0, True, 0.3), 0.4)}


def both_ways(backend, draw, layer, dropout, rows, own, gathered, upstream):
    """As the encoder calls it: the gradient of the gathered messages overwrites them."""
    out, d_own, gathered = map(draw.fenced, (upstream, own, gathered))
    memo = ngcf_layer(backend, layer, own, gathered, 5, 3 * np.arange(len(own)), dropout, rows, out)
    arguments = own, gathered, memo, rows, upstream, d_own, gathered
    return out, d_own, gathered, *ngcf_layer_backward(backend, layer, *arguments)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("narrow", "wide"), [(1, 7), (7, 1), (50, 65), (64, 64), (130, 50)])
def test_layer(backend, draw, form, narrow, wide):
    form, dropout = FORMS[form]
    for height, rows, _ in draw.row_choices():
        # Eighths make the sums exact, so that both forms fall on one side of LeakyReLU's kink.
        shapes = (2 * narrow, wide), (2, wide), (height, narrow), (height, narrow), (height, wide)
        weights, bias, *tables = (draw.fenced(draw.rng.integers(-9, 10, s) / 8) for s in shapes)
        arguments = draw, Layer(weights, bias, form), dropout, rows, *tables
        for pair in zip(both_ways(backend, *arguments), both_ways(PLAIN, *arguments), strict=True):
            assert_close(*pair)


@pytest.mark.parametrize("normalize", [False, True])
def test_parts_placed_from_left_to_right_are_the_concatenation(either, draw, width, normalize):
    for height, rows, chosen in draw.row_choices():
        parts = [draw.normal(height, each) for each in (3, width, 5)]
        whole = draw.normal(height, width + 8)
        expected = whole.copy()
        norms = [np.linalg.norm(p, axis=1, keepdims=True) if normalize else 1 for p in parts]
        expected[chosen] = np.hstack([p / n for p, n in zip(parts, norms, strict=True)])[chosen]
        for part, offset in zip(parts, (0, 3, width + 3), strict=True):
            place_columns(either, part, normalize, rows, offset, whole)
        assert_close(whole, expected)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("to_the_right", [0, 5])
def test_place_columns_backward(backend, draw, width, normalize, to_the_right):
    for height, rows, _ in draw.row_choices():
        part, d_whole = draw.positive(height, width), draw.normal(height, 3 + width + to_the_right)
        d_part = draw.normal(height, width)
        expected = d_part.copy()
        place_columns_backward(PLAIN, part, normalize, rows, 3, d_whole, expected)
        place_columns_backward(backend, part, normalize, rows, 3, d_whole, d_part)
        assert_close(d_part, expected)
