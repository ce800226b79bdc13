"""`graphcf train`"""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path
from typing import Any

import click

from graphcf.cli.data_options import data_options, input_files, read_data, read_held_out
from graphcf.cli.options import (
    DIFFERENT_COMMANDS,
    FILE,
    device_option,
    join_processes,
    keep_from_option,
    seed_option,
    threads_option,
)
from graphcf.cli.removals import announced_removals, earlier_models
from graphcf.core.errors import OutputError, was_interrupted
from graphcf.core.processes import LostProcessError


@click.command("train")
@click.argument("data", nargs=-1, required=True)
@click.option("--out", type=FILE, metavar="MODEL", required=True, help="The model file to write.")
@click.option(
    "--model",
    "name",
    metavar="NAME",
    help="auto, ngcf, lightgcn, ultragcn, mf, filter, cosine, rp3beta, ease, popular, recent or "
    "buy-again.  [default: auto]",
)
@click.option(
    "--budget", type=float, metavar="SECONDS", help="The time that auto may take.  [default: 120]"
)
@click.option("--repeats", is_flag=True, help="Also recommend items that the user already has.")
@click.option("--preset", metavar="NAME", help="A whole fixed recipe; nothing is held out.")
@click.option("--config", type=FILE, metavar="FILE", help="A TOML file of settings.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change one setting.")
@seed_option
@threads_option
@device_option
@click.option(
    "--resume", is_flag=True, help="Refuse to start afresh beside a checkpoint of another run."
)
@click.option("--verbose", is_flag=True, help="Also show each trial, its score and the loss.")
@click.option("--valid", metavar="FILE", help="Validation data, in place of a part of DATA.")
@click.option("--catalog", metavar="FILE", help="Item names and attributes, to show in lists.")
@keep_from_option
@data_options
def command(
    data: tuple[str, ...],
    out: Path,
    name: str | None,
    budget: float | None,
    repeats: bool,
    preset: str | None,
    config: Path | None,
    overrides: tuple[str, ...],
    seed: int,
    threads: int | None,
    device: str,
    resume: bool,
    verbose: bool,
    valid: str | None,
    catalog: str | None,
    keep_from: Path | None,
    reading: dict[str, Any],
) -> None:
    """Train a model and save it as one file.

    DATA is one or more files, folders or globs, a database URL, or - for standard input. The
    learning curve goes to MODEL.curve.csv, and the settings that give this model again to
    MODEL.recipe.toml. MODEL.checkpoint lasts until the model is saved, and the same command goes
    on from it. A model that is replaced hands on its blocked items and forgotten users.
    Under torchrun, the processes share out the users.
    """
    from graphcf import update
    from graphcf.backends import open_device
    from graphcf.core.config_files import write_config
    from graphcf.core.files import check_output, locked
    from graphcf.data.summary import repeats_hint
    from graphcf.models import create, sharded
    from graphcf.training.checkpoint import Reruns, fingerprint

    # Whatever can be refused is refused before the data is read.
    flags = [*["repeats=true"] * repeats, *([] if budget is None else [f"budget={budget}"])]
    model = create(name, preset, config, [*overrides, *flags])
    processes, device, threads = join_processes(device, threads)
    opened = open_device(device, threads)
    asked = repr(model), seed, resume, reading, device.partition(":")[0]
    processes.require_same(asked, DIFFERENT_COMMANDS)
    fit = (
        model.fit
        if processes.count == 1
        else partial(sharded.fit, sharded.checked(model), out.parent)
    )
    curve, recipe = Path(f"{out}.curve.csv"), Path(f"{out}.recipe.toml")
    checkpoints = Reruns(out, processes)
    inputs = input_files([*data, valid, catalog])
    for output in (out, *checkpoints.all_files(), curve):
        check_output(output, [*inputs, *input_files([config])])
    check_output(recipe, inputs)  # a retraining may well take its own recipe as the config

    forgotten = processes.decided(partial(announced_removals, out, keep_from))
    train = forgotten.removed_from(read_data(data, reading, catalog, processes))
    validation = read_held_out(valid, reading)
    validation = None if validation is None else forgotten.removed_from(validation)
    if processes.count > 1:
        processes.require_same(fingerprint(validation), DIFFERENT_COMMANDS)
    if (
        not model.settings_for(train)["repeats"]
        and (hint := repeats_hint(train))
        and processes.is_first
    ):
        click.echo(hint, err=True)
    say = partial(click.echo, err=True) if processes.is_first else lambda _: None
    options: dict[str, Any] = {"seed": seed, "device": opened, "curve": curve}
    options |= {"progress": True, "verbose": verbose}
    started = time.perf_counter()
    try:
        trained = checkpoints.run(partial(fit, train, valid=validation, **options), resume, say)
        with processes.together():  # no rank drops its checkpoint until the model is safe
            if trained:
                note = f"Give this to `graphcf train --seed {seed} --config` for the same model."
                with locked(out):  # or an update in progress would put the old model back
                    # Read again: an item may have been blocked while this run was training.
                    if earlier := list(earlier_models(out, keep_from)):
                        trained = update(trained, keep_from=earlier, seed=seed, device=opened)
                    trained.save(out)
                    write_config(recipe, model.name, trained.recipe["settings"], note)
    except BaseException as error:
        outside = isinstance(error, OSError | OutputError | LostProcessError) or was_interrupted(
            error
        )
        if outside and (saved := checkpoints.own_files()[0]).exists():
            click.echo(
                f"\nTo go on from {saved}, run this again with --resume or without.", err=True
            )
        raise
    for file in checkpoints.own_files():
        file.unlink(missing_ok=True)
    if trained:
        click.echo(f"Trained in {time.perf_counter() - started:.1f} s and saved {out}.", err=True)
