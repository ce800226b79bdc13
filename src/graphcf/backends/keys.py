"""Keys for random draws. Nothing holds random state, so a run can resume at any step."""

import hashlib

import numpy as np

Labels = tuple[int | str, ...]


def derive(key: int, *labels: int | str) -> int:
    """An unrelated 63-bit key for each list of labels."""
    if hasattr(key, "derived"):  # a recorded step holds its keys on the device
        return key.derived(labels)
    digest = hashlib.blake2b(repr((key, *labels)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def generator(key: int, *labels: int | str) -> np.random.Generator:
    """For draws on the host."""
    return np.random.default_rng(derive(key, *labels))
