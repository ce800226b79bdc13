"""`graphcf compare`"""

from __future__ import annotations

import glob
import json
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.cli.data_options import data_options, input_files, read_data, read_held_out
from graphcf.cli.id_inputs import request_options
from graphcf.cli.options import FILE, seed_option, threads_option
from graphcf.core.errors import ConfigError, OutputError, TrainingError

if TYPE_CHECKING:
    from graphcf.selection.results import Comparison, Comparisons


def _several(flag: str, name: str, metavar: str, text: str, **options: Any) -> Any:
    return click.option(flag, name, multiple=True, metavar=metavar, help=text, **options)


@click.command("compare")
@click.argument("data", nargs=-1, required=True)
@_several(
    "--out",
    "outs",
    "FILE",
    "The HTML report to write, or a table: .csv, .md or .tex. Repeat it for several.",
    type=FILE,
    required=True,
)
@_several(
    "--model",
    "names",
    "NAME",
    "auto, ngcf, lightgcn, ultragcn, mf or filter; or a trained model, as FILE or NAME=FILE. "
    "Repeat it for several.  [default: auto]",
)
@_several(
    "--config",
    "configs",
    "FILE",
    "A model with its settings, as tune writes it, as FILE or NAME=FILE. Repeat it for several.",
    type=FILE,
)
@_several("--lists", "lists", "NAME=FILE", "Lists from anything else: user, item, rank or score.")
@click.option(
    "--against",
    metavar="NAME",
    help="What the others are tested against.  [default: the best baseline or lists]",
)
@_several(
    "--baseline",
    "baselines",
    "NAME",
    "A baseline to tune: cosine, rp3beta, ease or als. Repeat it.  [default: all that fit]",
)
@click.option("--no-als", is_flag=True, help="Leave out ALS and the other tuned baselines.")
@click.option(
    "--budget",
    type=float,
    metavar="SECONDS",
    help="The time that auto and the tuned baselines share.  [default: 120 a fit for auto]",
)
@click.option("--folds", type=int, metavar="N", help="Test on N periods in a row: a backtest.")
@click.option("--seeds", type=int, default=1, metavar="N", help="Train each model N times.")
@click.option("--repeats", is_flag=True, help="Also recommend and score items that a user has.")
@click.option("--at", metavar="DATE", help="The cut-off: events from then on are the test.")
@_several("--test", "tests", "FILE", "Test data, in place of a part of DATA.")
@click.option("-k", type=int, default=20, show_default=True, metavar="N", help="The lists' length.")
@_several("--catalog", "catalogs", "FILE", "Item names and attributes.")
@request_options(["filters", "max_per", "boost"])
@click.option("--json", "as_json", is_flag=True, help="Print every figure as one object.")
@seed_option
@threads_option
@data_options
def command(
    data: tuple[str, ...],
    outs: tuple[Path, ...],
    names: tuple[str, ...],
    configs: tuple[Path, ...],
    lists: tuple[str, ...],
    baselines: tuple[str, ...],
    no_als: bool,
    tests: tuple[str, ...],
    catalogs: tuple[str, ...],
    as_json: bool,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Compare models and given lists with the baselines, and write a report.

    Several files are one log. For several data sets in one table, write each as NAME=FILE, and
    their --test and --catalog likewise. With --filter, --max-per or --boost, each model is also
    measured under those rules. No model sees its test.
    """
    from graphcf.core.files import check_output
    from graphcf.core.text import printable
    from graphcf.models import MODELS, create
    from graphcf.recommend.request import Request
    from graphcf.selection.comparing import compare
    from graphcf.selection.entrants import checked_choices
    from graphcf.selection.folds import check_split
    from graphcf.selection.tables import checked_suffix

    # Whatever can be refused is refused before the data is read.
    sources = _data_sets(data)
    test_files, catalog_files = (
        _of_data_sets(flag, given, sources)
        for flag, given in (("--test", tests), ("--catalog", catalogs))
    )
    chosen = _labelled(name.lower() if name.lower() in (*MODELS, "als") else name for name in names)
    recipes = _labelled(map(str, configs), taken=chosen)
    options |= {"lists": _labelled(lists), "baselines": baselines or None, "als": not no_als}
    asked = chosen | {label: create(config=Path(path)) for label, path in recipes.items()}
    own = (options[name] for name in ("lists", "baselines", "als", "against", "repeats", "budget"))
    models = checked_choices(asked, *own).models
    Request(k=options["k"], max_per=options["max_per"], boost=options["boost"])
    check_split(tests or None, options["at"], options["folds"], options["seeds"])
    inputs = [*(each for files in sources.values() for each in files), *recipes.values()]
    inputs += [*test_files.values(), *catalog_files.values()]
    inputs += [each for each in chosen.values() if Path(each).is_file()]
    inputs += [re.sub("{(fold|data)}", "*", each) for each in options["lists"].values()]
    for out in outs:
        checked_suffix(out)
        check_output(out, input_files(inputs))

    if options["folds"]:  # the core is found in each fold's own past
        options["min_degree"] = reading.pop("min_degree", None)
    logs = {n: read_data(files, reading, catalog_files.get(n)) for n, files in sources.items()}
    held_out = {name: read_held_out(file, reading) for name, file in test_files.items()}
    whole, test = (logs[""], held_out.get("")) if "" in logs else (logs, held_out or None)
    result = compare(whole, models, test=test, progress=True, **options)
    click.echo(err=True)
    try:
        _save(result, outs, _title(sources.get("", ())))
    finally:
        table = "\n".join(map(printable, str(result).split("\n")))
        click.echo(json.dumps(result.to_dict(), indent=2) if as_json else table)
    if result.failures:
        raise TrainingError(f"The report lacks {', '.join(result.failures)}, which failed.")


def _name_and_source(argument: str) -> tuple[str, str]:
    """NAME=FILE as both, or "" and a source, which may itself hold "=": date=2024/part.csv."""
    name, _, source = argument.partition("=")
    is_named = source and name and not re.search(r"[/\\:*]", name)
    exists = Path(argument).exists() or glob.glob(argument)  # noqa: PTH207
    return (name, source) if is_named and not exists else ("", argument)


def _labelled(arguments: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """By each one's NAME, or else its file's name, or its whole path if that is taken."""
    found: dict[str, str] = {}
    for argument in dict.fromkeys(arguments):
        name, source = _name_and_source(argument)
        label = name or (source if Path(source).name in (*found, *taken) else Path(source).name)
        if label in (*found, *taken):
            raise ConfigError(f"The name {label!r} is given twice. Give each as NAME=FILE.")
        found[label] = source
    return found


def _data_sets(arguments: Iterable[str]) -> dict[str, list[str]]:
    sources: dict[str, list[str]] = {}
    for name, source in map(_name_and_source, arguments):
        sources.setdefault(name, []).append(source)
    if "" in sources and len(sources) > 1:
        raise ConfigError("Only some of DATA have a name. Write each as NAME=FILE, or none.")
    return sources


def _of_data_sets(flag: str, arguments: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    known = list(names)
    found: dict[str, str] = {}
    for argument in arguments:
        name, source = ("", argument) if known == [""] else _name_and_source(argument)
        name = name or (known[0] if len(known) == 1 else "")
        if name not in known:
            raise ConfigError(f"Write {flag} as NAME=FILE, with a NAME among {', '.join(known)}.")
        if found.setdefault(name, source) != source:
            raise ConfigError(f"{flag} is given twice. For several files, give a quoted pattern.")
    return found


def _title(sources: Iterable[str]) -> str:
    """File names alone: a report gets passed on, and a database URL may hold a password."""
    from graphcf.io.sources.paths import is_path

    names = [Path(source).absolute().name for source in sources if is_path(source)]
    more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return names[0] + more if names else ""


def _save(result: Comparison | Comparisons, outs: Iterable[Path], title: str) -> None:
    """Each place was writable at the start, but a long run should not depend on its staying so."""
    problems = []
    for out in outs:
        try:
            result.save(out, title)
            click.echo(f"Wrote {out}.\n", err=True)
        except (OutputError, OSError) as error:
            spare = Path(tempfile.mkdtemp(prefix="graphcf-"), f"report{out.suffix}")
            result.save(spare, title)
            problems.append(f"{str(error).rstrip('.')}. The report is in {spare} instead.")
    if problems:
        raise OutputError(" ".join(problems))
