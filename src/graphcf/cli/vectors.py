"""The commands that work on a model's vectors: `index` and `export`."""

import time
from pathlib import Path

import click

from graphcf.cli.options import FILE, model_argument, threads_option

_MOST_USEFUL_WORK = 0.02
_FEWEST_USEFUL_ITEMS = 100_000


@click.command("index")
@model_argument
@click.option("--out", type=FILE, metavar="MODEL", required=True, help="It may be MODEL itself.")
@click.option(
    "--recall",
    default=0.95,
    show_default=True,
    metavar="SHARE",
    help="How much of the exact top 20 a list should hold.",
)
@click.option("--remove", is_flag=True, help="Save the model without its index instead.")
@threads_option
def index_command(
    model_path: Path, out: Path, recall: float, remove: bool, threads: int | None
) -> None:
    """Add an approximate index, for quick lists from very many items.

    `recommend` and `serve` then use it with no further flag. It needs graphcf[ann].
    """
    from graphcf import load
    from graphcf.core.files import check_output, locked

    check_output(out)
    with locked(out):  # or an update that ran meanwhile would be lost
        model, started = load(model_path), time.perf_counter()
        model = model.without_index() if remove else model.with_index(recall, threads=threads)
        model.save(out)
    if (index := model.index) is None:
        click.echo(f"Saved {out} without an index.", err=True)
        return
    seconds = time.perf_counter() - started
    click.echo(f"{index}\nBuilt it in {seconds:.1f} s, and saved {out}.", err=True)
    reached = index.calibration
    if min(reached.recall, reached.filtered_recall) < recall:
        click.echo("That is short of the aim. A higher --recall searches further.", err=True)
    if len(index.items) < _FEWEST_USEFUL_ITEMS or reached.work > _MOST_USEFUL_WORK:
        click.echo(
            "Exact ranking may be as quick for this model. Time it with `recommend --exact`; "
            "--remove takes the index out.",
            err=True,
        )


@click.command("export")
@model_argument
@click.option("--out", type=FILE, metavar="DIR", required=True, help="The folder to write to.")
def export_command(model_path: Path, out: Path) -> None:
    """Write a model's vectors and ids as Parquet and .npy.

    A score is the inner product of a user's vector and an item's.
    """
    from graphcf import load
    from graphcf.core.files import check_folder
    from graphcf.recommend.exporting import FILES

    check_folder(out, FILES, [model_path])
    facts = load(model_path).export(out)
    click.echo(f"Wrote vectors of {facts['width']} numbers to {out}.", err=True)
    for name in facts["user_ids"], facts["item_ids"]:
        if not name.endswith(".npy"):
            click.echo(f"A few ids are very long, so they are all in {name}, not .npy.", err=True)
    if facts["blocked"]:
        click.echo(
            'The files have the blocked items too. Leave out those under "blocked" in export.json.',
            err=True,
        )
    if facts["left_out"]:
        click.echo(
            f"This model is more than its vectors: it also has {' and '.join(facts['left_out'])}. "
            "Inner products alone give other lists, and usually worse ones.",
            err=True,
        )
