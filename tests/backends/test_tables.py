"""Operations on rows of tables, against float64 formulas. Other rows must stay as they are."""

import numpy as np
import pytest
from kernel_inputs import assert_close

from graphcf.backends.rows import add_rows, inverse_norms, remove_radial
from graphcf.training.adam import Rates, adam_update


def test_new_tables_and_clear(backend, draw, width):
    for height, rows, chosen in draw.row_choices():
        for new in backend.zeros(height, width), backend.empty(height, width):
            assert (new.shape, new.dtype, new.flags.c_contiguous) == ((height, width), "f4", True)
        assert not backend.zeros(height, width).any()
        table = draw.positive(height, width)
        backend.clear(table, rows)
        np.testing.assert_array_equal(np.flatnonzero(~table.any(1)), chosen)


@pytest.mark.parametrize("weighted", [False, True])
def test_add_rows(either, draw, width, weighted):
    for height, rows, chosen in draw.row_choices():
        out, source = draw.normal(height, width), draw.normal(height, width)
        weights = draw.normal(height) if weighted else None
        expected = out.astype(float)
        expected[chosen] -= 0.7 * (source * (weights[:, None] if weighted else 1))[chosen]
        add_rows(either, out, source, rows, weights, -0.7)
        assert_close(out, expected)


def test_inverse_norms(either, draw, width):
    for height, rows, chosen in draw.row_choices():
        table, expected = draw.positive(height, width), np.zeros(height)
        expected[chosen] = 1 / np.linalg.norm(table[chosen], axis=1)
        assert_close(inverse_norms(either, table, rows), expected)


def test_a_zero_row_has_a_finite_inverse_norm(either):
    assert np.isfinite(inverse_norms(either, either.zeros(2, 7), None)).all()


def test_remove_radial(either, draw, width):
    for height, rows, chosen in draw.row_choices():
        gradient, table = draw.normal(height, width), draw.normal(height, width)
        inverse = 1 / np.linalg.norm(table, axis=1)
        unit, before = table * inverse[:, None], gradient.copy()
        radial = np.zeros((height, width))
        radial[chosen] = np.einsum("ri,rj,rj->ri", unit, unit, before)[chosen]
        remove_radial(either, gradient, table, inverse, rows)
        assert_close(gradient + radial, before)


def test_adam_update_is_the_textbook_step(either, draw, width):
    for height, rows, chosen in draw.row_choices():
        table, gradient, mean = (draw.normal(height, width) for _ in range(3))
        square, decay = draw.positive(height, width), draw.positive(len(chosen))
        value, first, second = (each.astype(float) for each in (table, mean, square))
        penalty = decay @ (value[chosen] ** 2).sum(1) / 2
        slope = gradient[chosen] + decay[:, None] * value[chosen]
        first[chosen] = 0.9 * first[chosen] + 0.1 * slope
        second[chosen] = 0.95 * second[chosen] + 0.05 * slope**2
        value[chosen] -= (0.5 * first / (1 - 0.9**4) / (np.sqrt(second / (1 - 0.95**4)) + 1e-8))[
            chosen
        ]
        rates = Rates.at_step(3, 0.5, 0.95)
        returned = adam_update(either, table, gradient, (mean, square), rows, decay, rates)
        for pair in (returned, penalty), (table, value), (mean, first), (square, second):
            assert_close(*pair)


def test_adam_leaves_a_row_without_gradient_exactly_where_it_is(either, draw):
    table, moments = draw.normal(3, 7), (either.zeros(3, 7), either.zeros(3, 7))
    before, rates = table.copy(), Rates.at_step(0, 1.0, 0.999)
    adam_update(either, table, either.zeros(3, 7), moments, None, np.zeros(3, "f4"), rates)
    np.testing.assert_array_equal(table, before)
