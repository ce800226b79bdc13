"""The random draws of the CPU's kernels, bit for bit, in torch's signed integers."""

from typing import Any

import torch
from torch import Tensor


def streams(keys: Any, counters: Tensor) -> Tensor:
    """The output of SplitMix64 at each counter, for a number, a tensor or a `DeviceKey`."""
    bits = getattr(keys, "bits", keys) + counters.long() * _signed(0x9E3779B97F4A7C15, 64)
    bits = (bits ^ _high(bits, 34)) * _signed(0xBF58476D1CE4E5B9, 64)
    bits = (bits ^ _high(bits, 37)) * _signed(0x94D049BB133111EB, 64)
    return bits ^ _high(bits, 33)


def below(key: int, ids: Tensor, count: int, bounds: Tensor) -> Tensor:
    """For each id, `count` whole numbers below its bound."""
    bits = streams(streams(key, ids)[:, None], torch.arange(count, device=ids.device))
    return _high(_high(bits, 33) * bounds[:, None], 31)


def uniform(key: int, ids: Tensor, count: int) -> Tensor:
    """MurmurHash3's finaliser on a counter."""
    counters = torch.arange(count, dtype=torch.int32, device=ids.device)
    bits = streams(key, ids).int()[:, None] + counters * _signed(0x9E3779B9, 32)
    bits = (bits ^ _high(bits, 16)) * _signed(0x85EBCA6B, 32)
    bits = (bits ^ _high(bits, 19)) * _signed(0xC2B2AE35, 32)
    return _high(bits, 24).float() * 2.0**-24


def _high(bits: Tensor, count: int) -> Tensor:
    """The highest `count` bits. A bare shift would drag the sign along."""
    return (bits >> (8 * bits.element_size() - count)) & ((1 << count) - 1)


def _signed(constant: int, width: int) -> int:
    return constant - (constant >> (width - 1) << width)
