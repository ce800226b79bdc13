"""Users' text on a terminal. None of it is read as markup, and none is cut short."""

from collections.abc import Mapping, Sequence
from typing import Any

_MAX_PADDED_WIDTH = 60  # one very long id should not widen every row


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal does not obey them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_table(columns: Mapping[str, Sequence[Any]]) -> str:
    """A header and its rows. rich's own tables would take minutes over every user's list."""
    cells = [_aligned(name, values) for name, values in columns.items()]
    return "\n".join("  ".join(row).rstrip() for row in zip(*cells, strict=True))


def _aligned(name: str, values: Sequence[Any]) -> list[str]:
    from rich.cells import cell_len

    texts = [name, *(f"{v:.4f}" if isinstance(v, float) else printable(str(v)) for v in values)]
    widths = [len(text) if text.isascii() else cell_len(text) for text in texts]
    width = min(max(widths), _MAX_PADDED_WIDTH)
    cells = zip(texts, widths, strict=True)
    if all(isinstance(value, str) for value in values):
        return [text + " " * (width - used) for text, used in cells]
    return [" " * (width - used) + text for text, used in cells]
