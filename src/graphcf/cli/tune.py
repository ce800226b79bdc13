"""`graphcf tune`"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from graphcf.cli.data_options import data_options, input_files, read_data, read_held_out
from graphcf.cli.options import FILE, seed_option, threads_option


@click.command("tune")
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--model",
    "name",
    required=True,
    metavar="NAME",
    help="ngcf, lightgcn, ultragcn, mf, filter, cosine, rp3beta or ease.",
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
def command(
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
