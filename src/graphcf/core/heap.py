"""Handing freed memory back to the system."""

import ctypes
from contextlib import suppress


def trim_heap() -> None:
    """glibc keeps what mid-sized arrays leave behind, which after a stage can be 200 MB."""
    with suppress(OSError, AttributeError):  # another C library
        ctypes.CDLL("libc.so.6").malloc_trim(0)
