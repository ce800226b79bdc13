"""How close each hot kernel comes to this machine's measured limits, on Gowalla's shapes.

    python -m benchmarks.speed.kernels SPLITS

The arithmetic limit is NumPy's BLAS on a large product. The memory limit is the rate at which all
threads read a table as large as the kernel's, in order.
"""

from collections.abc import Callable, Iterator

import numba
import numpy as np

from benchmarks.common import K, Row, parser, training_set, write_table
from benchmarks.peers.harness import median_seconds
from benchmarks.tables import report
from graphcf.backends import open_backend
from graphcf.backends.cpu.lanes import LANES, broadcast, load, total
from graphcf.encoders.ngcf_layer import Form, Layer, ngcf_layer, ngcf_layer_backward
from graphcf.graph.graph import Graph
from graphcf.graph.ordering import arranged
from graphcf.objectives.softmax import shared_logsumexp
from graphcf.objectives.ultragcn import shared_softplus
from graphcf.training.adam import Rates, adam_update

WIDTH = 64


@numba.njit(nogil=True)
def _read(table, start, stop):
    sums = broadcast(0.0)
    for row in range(start, stop):
        for column in range(0, WIDTH, LANES):
            sums += load(table, row, column)
    return total(sums)


def measure(graph: Graph) -> Iterator[Row]:
    backend, random = graph.backend, np.random.default_rng(0)
    n_users, n_items = graph.sizes

    def table(rows: int) -> np.ndarray:
        out = backend.empty(rows, WIDTH)
        out[:] = random.normal(0, 0.1, out.shape)
        return out

    def moving(name: str, call: Callable, rows: int, resident_rows: int) -> Row:
        resident = table(resident_rows)
        arguments = _read, (resident,), resident_rows, resident.size
        limit = resident.nbytes / median_seconds(lambda: backend.pool.run(*arguments), 31)
        return row(name, call, rows * WIDTH * 4, limit, "GB/s", "reading in order")

    def computing(name: str, call: Callable, products: int) -> Row:
        return row(name, call, 2 * products * WIDTH, arithmetic, "GFLOP/s", "BLAS")

    def row(name: str, call: Callable, amount: int, limit: float, unit: str, kind: str) -> Row:
        seconds = median_seconds(call, 9)
        rates = {"rate": round(amount / seconds / 1e9, 1), "limit": round(limit / 1e9, 1)}
        return {
            "kernel": name,
            "seconds": round(seconds, 6),
            **rates,
            "unit": unit,
            "limit_name": kind,
        }

    square = random.random((3000, 3000), np.float32)
    arithmetic = 2 * len(square) ** 3 / median_seconds(lambda: square @ square, 7)
    users, batch, block = table(n_users), table(8192), graph.propagation().blocks.users
    items, second, third, fourth, fifth = (table(n_items) for _ in range(5))
    pairs, ones = len(graph.pairs), np.ones((n_items, 2), np.float32)
    moments, rates = (
        (backend.zeros(*items.shape), backend.zeros(*items.shape)),
        Rates(0, 0.9, 0.99, 1),
    )
    layer = Layer(table(2 * WIDTH), table(2), Form(1.0, False, 0.2))
    numbers = np.arange(n_items, dtype=np.int64)
    forward = backend, layer, items, second, 1, numbers, 0.1, None, third
    backward = backend, layer, items, second, ngcf_layer(*forward), None, third, fourth, fifth
    decay, everyone = ones[:, 0].copy(), np.arange(n_users, dtype=np.int32)

    yield computing("NGCF layer, forward", lambda: ngcf_layer(*forward), n_items * 2 * WIDTH)
    yield computing(
        "NGCF layer, backward", lambda: ngcf_layer_backward(*backward), n_items * 4 * WIDTH
    )
    softmax = (
        backend,
        batch,
        items[:2048],
        decay[:8192, None],
        decay[:2048, None],
        np.array([0, 8192]),
    )
    yield computing(
        "Softmax over shared negatives", lambda: shared_logsumexp(*softmax), 3 * 8192 * 2048
    )
    ultragcn = backend, batch[:2048], items[:4096], ones[:2048], ones[:4096], np.array([0, 2048])
    yield computing(
        "UltraGCN's shared negatives", lambda: shared_softplus(*ultragcn), 3 * 2048 * 4096
    )
    ranking = users, items, K, *block[:2], everyone
    yield computing("Top-20 for all users", lambda: backend.top_k(*ranking), n_users * n_items)
    yield moving(
        "Sparse product", lambda: backend.product(block, items, users), pairs + n_users, n_items
    )
    yield moving(
        "Scores of pairs", lambda: backend.pair_dots(block, users, items), pairs + n_users, n_items
    )
    scatter = block, users, fifth
    yield moving(
        "Scatter of gradients", lambda: backend.add_transposed(*scatter), pairs + n_users, n_items
    )
    adam = backend, items, second, moments, None, decay, rates
    yield moving("Adam", lambda: adam_update(*adam), 4 * n_items, 4 * n_items)


def main() -> None:
    args = parser(__doc__, threads=False).parse_args()
    rows = list(
        measure(arranged(Graph(open_backend(), training_set(args.splits, "gowalla").pairs)))
    )
    print(*rows, sep="\n")
    write_table(args.results / "kernels.csv", rows)
    report.update(args.results)


if __name__ == "__main__":
    main()
