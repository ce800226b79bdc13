"""What a filter does to each frequency of the graph, as a polynomial."""

import numpy as np
from numpy.polynomial import chebyshev


def linear() -> np.ndarray:
    """P itself, as coefficients of the powers of I − 2P."""
    return np.array([0.5, -0.5])


def plateau(order: int, flatness: float) -> np.ndarray:
    """ChebyCF's fit to g(x) = ½ − ½ sign(x)|x|^flatness, as coefficients of the powers of I − 2P.

    As in the authors' code, g is sampled at Chebyshev's extrema and weighted at his roots.
    """
    steps = np.arange(order, -1, -1)
    # Rounded, because a fractional power would magnify the error in cos(π/2).
    extrema = np.cos(steps * np.pi / order).round(12)
    roots = np.cos((steps + 0.5) * np.pi / (order + 1))
    response = 0.5 - 0.5 * np.sign(extrema) * np.abs(extrema) ** flatness
    coefficients = 2 / (order + 1) * response @ chebyshev.chebvander(roots, order)
    coefficients[0] /= 2
    powers = chebyshev.cheb2poly(coefficients)
    # The response is odd around ½, so an even order has no use for its last product.
    return np.trim_zeros(np.where(np.abs(powers) < 1e-9, 0, powers), "b")
