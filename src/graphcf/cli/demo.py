"""`graphcf demo`"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphcf.cli.options import FILE, threads_option
from graphcf.cli.serve import LOOPBACK

if TYPE_CHECKING:
    from graphcf import Interactions, Recommender

_K, _SHOWN = 10, 3
_METRICS = f"recall@{_K}", f"ndcg@{_K}"
# Fixed and short: a search follows the clock, which a first run spends on compiling.
_SHORT_RUN: dict[str, Any] = {"dim": 32, "epochs": 15, "stop_at": 1}
_RANKER_BUDGET = 1.2  # plans the least work that gives a ranker, on one thread too
_CART = "Copper Teapot", "Copper Tea Caddy"
_NEW_PRODUCT = {
    "product_id": "P900",
    "product_name": "Nordic Dog Coat",
    "aisle": "Pets",
    "range": "Nordic",
}


@click.command("demo")
@click.option("--save-log", type=FILE, metavar="FILE", help="Also keep the log, to practise on.")
@click.option("--serve", is_flag=True, help="Then open the last model in the explorer page.")
@threads_option
def command(save_log: Path | None, serve: bool, threads: int | None) -> None:
    """Train models on a made-up shop, and show lists for a customer, a cart and a new product.

    It needs no data and no network.
    """
    from graphcf import read, update
    from graphcf.io.synthetic import shop_catalog, shop_events
    from graphcf.io.writing import write_rows

    if serve:
        import_module("graphcf.server")  # a missing extra is reported before any training
    log, catalog = shop_events(), shop_catalog()
    if save_log is not None:
        write_rows([log], save_log)
    with _as_file(log) as path:
        data = read(path)
    views = log["event"].count("view")
    click.echo(
        f"A synthetic shop: {len(data.users):,} customers, {len(data.items):,} products, "
        f"{len(log['event']) - views:,} purchases and {views:,} views."
    )
    model = _compare(data, threads)
    _show_customer(model)

    ids = dict(zip(catalog["product_name"], catalog["product_id"], strict=True))
    click.echo(f"\nA visitor's cart holds {' and '.join(_CART)}. With these go:")
    _show_list(model, None, cart=[ids[name] for name in _CART])

    with _as_file({name: [*catalog[name], cell] for name, cell in _NEW_PRODUCT.items()}) as path:
        model = update(model, catalog=path, threads=threads)
    _show_new_product(model)
    click.echo("\nOn your own data: graphcf train orders.csv --out shop.graphcf")
    if serve:
        _explore(model)


@contextmanager
def _as_file(columns: dict[str, list[Any]]) -> Iterator[Path]:
    """So that the demo takes the same path as a real log."""
    from graphcf.core.scratch import scratch_folder
    from graphcf.io.writing import write_rows

    with scratch_folder() as folder:
        write_rows([columns], path := folder / "shop.csv")
        yield path


def _compare(data: Interactions, threads: int | None) -> Recommender:
    """Prints each model's accuracy, and returns the one with the ranker."""
    from graphcf import NGCF, Auto, LightGCN, Popular, UltraGCN, evaluate

    click.echo("Each model trains briefly, and is tested on the purchases of the last fifth.\n")
    blend = [{"model": "lightgcn", **_SHORT_RUN}]
    models = {
        "Popular": Popular(),
        **{kind.__name__: kind(**_SHORT_RUN) for kind in (NGCF, LightGCN, UltraGCN)},
        "LightGCN + ranker": Auto(parts=blend, ranker=True, budget=_RANKER_BUDGET),
    }
    (train, test), row = data.split(), "{:17}  {:>9}  {:>7}".format
    click.echo(row("model", *_METRICS))
    for name, untrained in models.items():  # a row at a time, since a first run waits for kernels
        model = untrained.fit(train, threads=threads)
        result = evaluate(model, test, _K, threads=threads)
        click.echo(row(name, *(f"{result[metric]:.3f}" for metric in _METRICS)))
    click.echo("\nThe ranker also learns from views, order and baskets. The lists below use it.")
    return model


def _show_customer(model: Recommender) -> None:
    """The one who made the latest view."""
    data = model.data
    assert data.catalog and data.log is not None and data.log.types is not None
    users, items, types = data.log.users, data.log.items, data.log.types
    user = users[types == data.type_names.index("view")][-1]
    (customer,), latest = data.users.decode([user]), (users == user).nonzero()[0][-_SHOWN:]
    click.echo(f"\nThe latest events of customer {customer}:")
    for kind, name in zip(types[latest], data.catalog.names(items[latest]), strict=True):
        click.echo(f"  {data.type_names[kind]:8}  {name}")
    click.echo("Their list, and the main reason for each item:")
    _show_list(model, customer)


def _show_list(model: Recommender, user: Any, **request: Any) -> None:
    for row in model.recommend(user, _SHOWN, **request):
        reasons = model.explain(user, row.item, **request).reasons
        click.echo(f"  {row.rank}. {row.name:27} {reasons[0].text if reasons else ''}".rstrip())


def _show_new_product(model: Recommender) -> None:
    item, name = _NEW_PRODUCT["product_id"], _NEW_PRODUCT["product_name"]
    similar, audience = model.similar_items(item, _SHOWN), model.audience(item, _SHOWN)
    click.echo(f"\n{name} is new in the catalogue, and nobody has seen it yet.")
    click.echo(f"  Most like it:  {', '.join(similar['name'])}")
    click.echo(f"  Whom to tell:  {', '.join(audience['id'])}")


def _explore(model: Recommender) -> None:
    from graphcf.server import running
    from graphcf.server.access import Access

    with running.listen(LOOPBACK, 0, Access()) as listener:
        running.serve(model, listener, Access(), open_page=True)
