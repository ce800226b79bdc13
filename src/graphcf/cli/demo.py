"""`graphcf demo`"""

from __future__ import annotations

import time
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphcf.cli.options import FILE, threads_option
from graphcf.cli.serve import LOOPBACK

if TYPE_CHECKING:
    from graphcf import Interactions, Recommender

_K = 10
_METRICS = (f"recall@{_K}", f"ndcg@{_K}", f"hit_rate@{_K}", f"coverage@{_K}")
_HISTORY_LENGTH = 10


@click.command("demo")
@click.option("--save-log", type=FILE, metavar="FILE", help="Also keep the log, to practise on.")
@click.option("--serve", is_flag=True, help="Then open the best model in the explorer page.")
@threads_option
def command(save_log: Path | None, serve: bool, threads: int | None) -> None:
    """Train and compare the models on a made-up shop.

    It needs no data and no network.
    """
    from graphcf import NGCF, LightGCN, Popular, UltraGCN, evaluate
    from graphcf.core.text import format_table

    if serve:
        import_module("graphcf.server")  # a missing extra is reported before any training
    data = _shop(save_log)
    train, test = data.split()
    click.echo(
        f"A synthetic shop: {len(data.users):,} made-up customers and {len(data.items):,} products."
        "\nThe models learn from the earlier orders, and are tested on the last fifth.\n"
    )
    models, seconds = {}, []
    for kind in (Popular, NGCF, LightGCN, UltraGCN):
        click.echo(f"Training {kind.__name__}...", err=True)
        started = time.perf_counter()
        models[kind.__name__] = kind().fit(train, threads=threads)
        seconds.append(f"{time.perf_counter() - started:4.1f} s")
    results = {name: evaluate(model, test, _K, threads=threads) for name, model in models.items()}
    columns = {metric: [result[metric] for result in results.values()] for metric in _METRICS}
    click.echo("\n" + format_table({"model": list(models), **columns, "fit": seconds}))

    best = max(results, key=lambda name: results[name][f"ndcg@{_K}"])
    _show_customer(models[best], best)
    click.echo("\nOn your own data: graphcf train orders.csv --out shop.graphcf")
    if serve:
        _explore(models[best])


def _explore(model: Recommender) -> None:
    from graphcf.server import running
    from graphcf.server.access import Access

    with running.listen(LOOPBACK, 0, Access()) as listener:
        running.serve(model, listener, Access(), open_page=True)


def _shop(save_log: Path | None) -> Interactions:
    """Through a file, so that the demo takes the same path as a real log."""
    from graphcf import read
    from graphcf.core.scratch import scratch_folder
    from graphcf.io.synthetic import shop_log
    from graphcf.io.writing import write_rows

    log = shop_log()
    if save_log is not None:
        write_rows([log], save_log)
    with scratch_folder() as folder:
        path = folder / "orders.csv"
        write_rows([log], path)
        return read(path)


def _show_customer(model: Recommender, name: str) -> None:
    """The first customer whose history is about as long as a list."""
    from graphcf.core.text import format_table

    data = model.data
    indptr = data.pairs.indptr
    user = int(abs(indptr[1:] - indptr[:-1] - _HISTORY_LENGTH).argmin())
    bought = data.pairs.indices[indptr[user] : indptr[user + 1]]
    (customer,) = data.users.decode([user])
    assert data.catalog is not None
    click.echo(f"\nCustomer {customer} has bought:\n")
    click.echo(
        format_table({"item": data.items.decode(bought), "name": data.catalog.names(bought)})
    )
    click.echo(f"\n{name} recommends:\n\n{model.recommend(customer, _K)}")
