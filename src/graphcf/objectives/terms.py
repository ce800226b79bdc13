"""Pieces that several objectives share."""

from graphcf.backends.protocol import Array, Device


def softplus_and_sigmoid(backend: Device, x: Array) -> tuple[Array, Array]:
    """ln(1 + eˣ) and its derivative, without overflow."""
    xp = backend.xp
    small = xp.exp(-abs(x))
    return xp.clip(x, 0, None) + xp.log1p(small), xp.where(x < 0, small, 1.0) / (1 + small)
