"""How figures are written in the tables of the docs."""

from collections.abc import Iterable

from benchmarks.common import Row
from graphcf.models import MODELS


def title(model: str) -> str:
    return "XSimGCL" if model == "xsimgcl" else MODELS[model].__name__


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def markdown(rows: list[Row]) -> str:
    def line(cells: Iterable[object]) -> str:
        return f"| {' | '.join(map(str, cells))} |\n"

    return line(rows[0]) + line(["---"] * len(rows[0])) + "".join(line(r.values()) for r in rows)
