"""Elementary functions on `Lanes`, as polynomials."""

from typing import Any

from graphcf.backends.cpu.jit import inlined
from graphcf.backends.cpu.lanes import absolute, add_to_exponent, where_less

_LOG2_E = 1.4426950408889634
_ROUNDER = 1.5 * 2.0**23  # adding it leaves the nearest integer in a float32's low bits
# Past this a sigmoid is 0 or 1 for any purpose, and smaller values would breed slow subnormals.
_SATURATED = 40.0


@inlined
def exp(x: Any) -> Any:
    """eˣ for |x| < 87, to a relative error of a few parts in a million."""
    power = x * _LOG2_E
    rounded = power + _ROUNDER
    f = power - (rounded - _ROUNDER)
    tail = 0.0555035711 + f * (0.00967603192 + f * 0.00133908634)
    return add_to_exponent(1.00000008 + f * (0.693147188 + f * (0.240221075 + f * tail)), rounded)


@inlined
def softplus_and_sigmoid(x: Any) -> tuple[Any, Any]:
    """ln(1 + eˣ) and its derivative, finite for every finite x."""
    size = absolute(x)
    e = exp(0.0 - where_less(size, _SATURATED, size, _SATURATED))
    tail = -0.234545201 + e * (0.148294134 + e * (-0.0655903064 + e * 0.0138744845))
    log1p = e * (0.999998574 + e * (-0.499858994 + e * (0.330975258 + e * tail)))
    return where_less(x, 0.0, 0.0, x) + log1p, where_less(x, 0.0, e, 1.0) / (1.0 + e)
