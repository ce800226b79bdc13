"""`graphcf train`"""

import time
from pathlib import Path
from typing import Any

import click

from graphcf.cli.data_options import data_options, input_files, read_data
from graphcf.cli.options import FILE, threads_option

# These pick the training rows, and would make no sense on a validation file.
_TRAINING_ONLY = ("min_degree", "query")


@click.command("train")
@click.argument("data", nargs=-1, required=True)
@click.option("--out", type=FILE, metavar="MODEL", required=True, help="The model file to write.")
@click.option(
    "--model",
    "name",
    metavar="NAME",
    help="ngcf, lightgcn, ultragcn, mf or popular.  [default: lightgcn]",
)
@click.option("--preset", metavar="NAME", help="A whole fixed recipe; nothing is held out.")
@click.option("--config", type=FILE, metavar="FILE", help="A TOML file of settings.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change one setting.")
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="The same seed and thread count give the same model.",
)
@threads_option
@click.option("--device", default="cpu", metavar="D", show_default=True, help="Where to train.")
@click.option("--resume", is_flag=True, help="Go on from MODEL.checkpoint.")
@click.option("--valid", metavar="FILE", help="Validation data, in place of a part of DATA.")
@click.option("--catalog", metavar="FILE", help="Item names and attributes, to show in lists.")
@data_options
def command(
    data: tuple[str, ...],
    out: Path,
    name: str | None,
    preset: str | None,
    config: Path | None,
    overrides: tuple[str, ...],
    seed: int,
    threads: int | None,
    device: str,
    resume: bool,
    valid: str | None,
    catalog: str | None,
    reading: dict[str, Any],
) -> None:
    """Train a model and save it as one file.

    DATA is one or more files, folders or globs, a database URL, or - for standard input. The
    learning curve goes to MODEL.curve.csv. MODEL.checkpoint lasts until the model is saved.
    """
    from graphcf.backends import open_backend
    from graphcf.files import check_output
    from graphcf.models import create

    # Whatever can be refused is refused before the data is read.
    model = create(name, preset, config, overrides)
    open_backend(device, threads)
    checkpoint, curve = Path(f"{out}.checkpoint"), Path(f"{out}.curve.csv")
    inputs = input_files([*data, valid, catalog, config])
    for output in (out, checkpoint, curve):
        check_output(output, inputs)
    if checkpoint.exists() and not resume:
        click.echo(f"Starting afresh. To go on from {checkpoint}, stop and add --resume.", err=True)

    train = read_data(data, reading, catalog)
    shared = {key: value for key, value in reading.items() if key not in _TRAINING_ONLY}
    validation = None if valid is None else read_data([valid], shared)
    started = time.perf_counter()
    try:
        trained = model.fit(
            train,
            valid=validation,
            seed=seed,
            threads=threads,
            device=device,
            checkpoint=checkpoint,
            resume=resume,
            curve=curve,
            progress=True,
        )
        trained.save(out)
    except (KeyboardInterrupt, OSError):
        if checkpoint.exists():
            click.echo(f"\nTo go on from {checkpoint}, run this again with --resume.", err=True)
        raise
    checkpoint.unlink(missing_ok=True)
    click.echo(f"Trained in {time.perf_counter() - started:.1f} s and saved {out}.", err=True)
