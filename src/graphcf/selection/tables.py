"""Comparisons as tables: for the terminal, and as CSV, Markdown and LaTeX."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from graphcf.core.errors import ConfigError
from graphcf.core.files import PathLike, atomic_path
from graphcf.core.text import counted, format_table, printable
from graphcf.selection.measuring import METRICS, Key, Result
from graphcf.selection.statistics import Difference, Estimate
from graphcf.selection.verdict import p_text

if TYPE_CHECKING:
    from graphcf.selection.results import Comparison

    Named = Mapping[str, Comparison]

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "β": r"$\beta$"}
# After a row's end, a bracket or a star would be read as its argument.
_LATEX |= {char: f"\\{char}" for char in "&%$#_{}"} | {char: f"{{{char}}}" for char in "[]*"}


class Cell(NamedTuple):
    estimate: Estimate
    is_best: bool
    sign: int

    def text(self, plus_minus: str = " ± ") -> str:
        mean, low, high = self.estimate
        return f"{mean:.4f}{plus_minus}{max(high - mean, mean - low):.4f}"


class Grid(NamedTuple):
    """A row for each entrant, and two columns for each data set."""

    columns: list[tuple[str, str]]
    rows: dict[str, list[Cell | None]]
    caption: str


def grid(comparisons: Named) -> Grid:
    first = next(iter(comparisons.values()))
    columns = [(n, m) for n in comparisons for m in (f"recall@{first.last_fold.k}", first.metric)]
    results = [result for each in comparisons.values() for result in reversed(each.results)]
    labels = dict.fromkeys(r.label for r in sorted(results, key=lambda r: not r.baseline))

    def cell(label: str, comparison: Comparison, metric: str) -> Cell | None:
        found = {r.label: r.estimates[METRICS, metric] for r in comparison.results}
        if label not in found:
            return None
        test = comparison.differences.get(label) if metric == comparison.metric else None
        is_best = found[label].mean == max(each.mean for each in found.values())
        return Cell(found[label], is_best, test.sign if test else 0)

    rows = {label: [cell(label, comparisons[n], m) for n, m in columns] for label in labels}
    references = {name: each.reference.label for name, each in comparisons.items()}
    against = first.reference.label
    if len(set(references.values())) > 1:
        against = ", ".join(f"{label} on {name}" for name, label in references.items())
    caption = (
        f"Means with 95% intervals over users, {counted(len(first.fold_counts), 'fold')} and "
        f"{counted(len(first.seeds), 'seed')}. The best is in bold. An arrow marks an entrant that "
        f"is clearly better or worse than {against} (paired test, Holm's correction, level 0.05)."
    )
    return Grid(columns, rows, caption)


def terminal(comparison: Comparison) -> str:
    k, results, metric = comparison.last_fold.k, comparison.results, comparison.metric
    leading = [r.estimates[comparison.key] for r in results]
    tests = [comparison.differences.get(r.label) for r in results]
    columns: dict[str, list[Any]] = {
        "model": [r.label + " (baseline)" * r.baseline for r in results],
        metric: [each.mean for each in leading],
        "95% interval": [f"{each.low:.4f}-{each.high:.4f}" for each in leading],
        "gain": [test.gain() if test else "" for test in tests],
        "p": [p_text(test.p_value) if test else "" for test in tests],
        f"recall@{k}": [r.estimates[METRICS, f"recall@{k}"].mean for r in results],
        f"coverage@{k}": [r.mean("coverage") for r in results],
        "fit": [f"{r.seconds:6.1f} s" if r.seconds else "" for r in results],
    }
    parts = [format_table(columns)]
    rows = [
        {"request": kind.name, "cases": kind.cases, "model": model.label}
        | {"ndcg": model.estimates[kind.key].mean, "baseline": kind.baseline.label}
        | {"its ndcg": test.base, "gain": test.gain(), "p": p_text(test.p_value)}
        for kind in comparison.kinds
        for model, test in kind.models
    ]
    if rows:
        parts.append(format_table({name: [row[name] for row in rows] for name in rows[0]}))
    return "\n\n".join([*parts, "\n".join([*comparison.verdict, *comparison.notes])])


def terminal_overview(comparisons: Named) -> str:
    columns, rows, _ = grid(comparisons)
    table = {"model": list(rows)}
    for name, cells in zip(columns, zip(*rows.values(), strict=True), strict=True):
        table[" ".join(name)] = [f"{cell.estimate.mean:.4f}" if cell else "" for cell in cells]
    return format_table(table)


def checked_suffix(path: PathLike) -> str:
    """The report goes under any name that does not promise another format."""
    if (suffix := Path(path).suffix.lower()) in (".json", ".jsonl", ".pdf", ".xlsx", ".docx"):
        raise ConfigError(
            f"A comparison cannot be written as {suffix}. Use .html, which prints as a PDF; .csv, "
            ".tsv, .parquet, .md or .tex for a table; or --json."
        )
    return suffix


def save(comparisons: Named, path: PathLike, title: str) -> None:
    if (suffix := checked_suffix(path)) in (".csv", ".tsv", ".parquet"):
        from graphcf.io.writing import write_rows

        rows = [row for name, each in comparisons.items() for row in _rows(name, each)]
        write_rows([{name: [row.get(name) for row in rows] for name in rows[0]}], path)
        return
    if suffix in (".md", ".tex"):
        text = (_markdown if suffix == ".md" else _latex)(grid(comparisons))
    else:
        from graphcf.selection.report import render

        text = render(comparisons, title)
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace")


def _rows(name: str, comparison: Comparison) -> Iterator[dict[str, Any]]:
    """One for each kind of request and entrant. The first has every column."""

    def row(request: str, result: Result, key: Key, other: Result, test: Difference | None) -> Any:
        gaps = test.estimate if test else (None,) * 3
        names = "ndcg", "ndcg_low", "ndcg_high", "difference", "difference_low", "difference_high"
        return {
            "data": name.encode(errors="replace").decode(),
            "request": request,
            "model": result.label.encode(errors="replace").decode(),
            "against": other.label.encode(errors="replace").decode() if test else "",
            **dict(zip(names, (*result.estimates[key], *gaps), strict=True)),
            "p": test and test.p_value,
        }

    for result in comparison.results:
        test = comparison.differences.get(result.label)
        own = row("returning", result, comparison.key, comparison.reference, test)
        own |= {metric: each.mean for metric, each in result.section(METRICS).items()}
        yield own | {"coverage": result.mean("coverage"), "fit_seconds": result.seconds}
    for kind in comparison.kinds:
        for result, test in [*kind.models, (kind.baseline, None)]:
            yield row(kind.name, result, kind.key, kind.baseline, test)


def _markdown(table: Grid) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(text))

    def shown(cell: Cell | None) -> str:
        if cell is None:
            return ""
        return (f"**{cell.text()}**" if cell.is_best else cell.text()) + ("", " ↑", " ↓")[cell.sign]

    lines = [
        ["Model", *(escaped(" ".join(column).strip()) for column in table.columns)],
        ["---", *["---:"] * len(table.columns)],
        *([escaped(label), *map(shown, cells)] for label, cells in table.rows.items()),
    ]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{escaped(table.caption)}\n"


def _latex(table: Grid) -> str:
    """It needs no package."""

    def escaped(text: str) -> str:
        return "".join(_LATEX.get(char, char) for char in printable(text))

    def shown(cell: Cell | None) -> str:
        if cell is None:
            return "--"
        mean, margin = cell.text("|").split("|")
        mean, arrow = rf"\mathbf{{{mean}}}" if cell.is_best else mean, ("", "up", "down")[cell.sign]
        return rf"${mean}_{{\pm {margin}}}" + (rf"^{{\{arrow}arrow}}$" if arrow else "$")

    names = [rf"\multicolumn{{2}}{{c}}{{{escaped(name)}}}" for name, _ in table.columns[::2]]
    head = [["", *names], ["Model", *(metric for _, metric in table.columns)]]
    body = [[escaped(label), *map(shown, cells)] for label, cells in table.rows.items()]
    head_lines, body_lines = ([" & ".join(row) + r" \\" for row in part] for part in (head, body))
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{escaped(table.caption)}}}"]
    lines += [rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}", r"\hline"]
    lines += [*head_lines, r"\hline", *body_lines, r"\hline", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"
