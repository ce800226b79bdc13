"""The commands that choose a model and its settings: `compare` and `tune`."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.cli.data_options import data_options, input_files, read_data, read_held_out
from graphcf.cli.options import FILE, seed_option, threads_option
from graphcf.core.errors import OutputError, TrainingError

if TYPE_CHECKING:
    from graphcf.selection.comparison import Comparison


@click.command("compare")
@click.argument("data", nargs=-1, required=True)
@click.option("--out", type=FILE, metavar="FILE", required=True, help="The HTML report to write.")
@click.option(
    "--model",
    "names",
    multiple=True,
    metavar="NAME",
    help="auto, ngcf, lightgcn, ultragcn, mf or filter. Repeat it for several.  [default: auto]",
)
@click.option(
    "--config",
    "configs",
    type=FILE,
    multiple=True,
    metavar="FILE",
    help="A model with its settings, as tune writes it. Repeat it for several.",
)
@click.option(
    "--budget",
    type=float,
    metavar="SECONDS",
    help="The time that auto and ALS may each take.  [default: 120 for auto, any for ALS]",
)
@click.option("--repeats", is_flag=True, help="Also recommend and score items that a user has.")
@click.option("--no-als", is_flag=True, help="Leave out ALS, the slowest baseline.")
@click.option("--at", metavar="DATE", help="The cut-off: events from then on are the test.")
@click.option("--test", metavar="FILE", help="Test data, in place of a part of DATA.")
@click.option("-k", type=int, default=20, show_default=True, metavar="N", help="The lists' length.")
@click.option("--catalog", metavar="FILE", help="Item names, to show in the example lists.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as one object.")
@seed_option
@threads_option
@data_options
def compare_command(
    data: tuple[str, ...],
    out: Path,
    names: tuple[str, ...],
    configs: tuple[Path, ...],
    no_als: bool,
    test: str | None,
    catalog: str | None,
    as_json: bool,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Compare models with the baselines on one split, and write a report.

    The baselines are popular, recent if there are times, buy-again with --repeats, and a tuned ALS
    if the extra graphcf[als] is installed. No model sees the test half.
    """
    from graphcf.core.files import check_output
    from graphcf.core.text import printable
    from graphcf.models import create
    from graphcf.recommend.request import checked_k
    from graphcf.selection import entrants
    from graphcf.selection.comparing import check_split, compare

    # Whatever can be refused is refused before the data is read.
    als = not no_als
    choices = {name.lower(): name for name in names}
    configured = {str(path): create(config=path) for path in configs}
    models = entrants.chosen({**choices, **configured}, options["repeats"], options["budget"], als)
    checked_k(options["k"])
    check_split(test, options["at"])
    check_output(out, input_files([*data, test, catalog, *configs]))

    whole, held_out = read_data(data, reading, catalog), read_held_out(test, reading)
    result = compare(whole, models, test=held_out, als=als, progress=True, **options)
    click.echo(err=True)
    try:
        _save(result, out, _title(data))
    finally:
        table = "\n".join(map(printable, str(result).split("\n")))
        click.echo(json.dumps(result.to_dict(), indent=2) if as_json else table)
    if result.failures:
        raise TrainingError(f"The report lacks {', '.join(result.failures)}, which failed.")


def _title(sources: tuple[str, ...]) -> str:
    """File names alone: a report gets passed on, and a database URL may hold a password."""
    from graphcf.io.sources.paths import is_path

    names = [Path(source).absolute().name for source in sources if is_path(source)]
    more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return names[0] + more if names else ""


def _save(result: Comparison, out: Path, title: str) -> None:
    """The place was writable at the start, but a long run should not depend on its staying so."""
    try:
        result.save(out, title)
    except (OutputError, OSError) as error:
        spare = Path(tempfile.mkdtemp(prefix="graphcf-"), "report.html")
        result.save(spare, title)
        raise OutputError(f"{str(error).rstrip('.')}. The report is in {spare} instead.") from error
    click.echo(f"Wrote {out}.\n", err=True)


@click.command("tune")
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--model", "name", required=True, metavar="NAME", help="ngcf, lightgcn, ultragcn, mf or filter."
)
@click.option(
    "--out", type=FILE, metavar="FILE", help="The config to write.  [default: NAME.tuned.toml]"
)
@click.option(
    "--trials",
    type=int,
    metavar="N",
    help="Trials in all, resumed ones too.  [default: 30, or no limit with --budget]",
)
@click.option("--budget", type=float, metavar="SECONDS", help="Stop searching after this long.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Fix one setting.")
@click.option("--repeats", is_flag=True, help="Tune for lists that may hold items a user has.")
@click.option("--valid", metavar="FILE", help="Validation data, in place of a part of DATA.")
@click.option("--resume", is_flag=True, help="Refuse a study file that is another search's.")
@seed_option
@threads_option
@data_options
def tune_command(
    data: tuple[str, ...],
    name: str,
    out: Path | None,
    overrides: tuple[str, ...],
    repeats: bool,
    valid: str | None,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Search a model's settings, and write a config for train --config.

    Trials are scored on a tenth of DATA, and the first is the defaults. The best config so far and
    the study, FILE.study, are written after every trial, so Ctrl-C loses only the one that is
    running, and the same command goes on from there. It needs the extra graphcf[tune].
    """
    from graphcf.core.files import check_output
    from graphcf.models import create
    from graphcf.selection.tuning import most_trials, study_path, tunable, tune

    # Whatever can be refused is refused before the data is read.
    model = tunable(create(name, overrides=[*overrides, *["repeats=true"] * repeats]))
    most_trials(options["trials"], options["budget"])
    out = out or Path(f"{model.name}.tuned.toml")
    for output in (out, study_path(out)):
        check_output(output, input_files([*data, valid]))

    whole, held_out = read_data(data, reading), read_held_out(valid, reading)
    result = tune(whole, model, out=out, valid=held_out, progress=True, **options)
    click.echo(f"\nWrote {out}. Use it with: graphcf train --config {out}\n", err=True)
    click.echo(result)
    if result.interrupted:
        click.echo("To go on, run this again.", err=True)
        raise KeyboardInterrupt
