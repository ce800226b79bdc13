"""Prometheus metrics that are right whichever worker is asked.

Every series is known in advance, so they are one table in shared memory, with a row for each
process. A worker that replaces another takes over its row, and counters never fall.
"""

import ctypes
import threading
import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import accumulate, product
from types import SimpleNamespace
from typing import Any

import numpy as np
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.utils import floatToGoString

from graphcf.recommend.pipeline import POPULAR, SOURCES
from graphcf.server import routes
from graphcf.server.ranking_routes import EMPTY, SHORT
from graphcf.server.served import Served

OTHER = "other"
ROUTES = (*routes.ROUTES, "/healthz", "/metrics", "/", OTHER)
_STATUSES = (200, 400, 401, 403, 404, 405, 413, 422, 500, OTHER)
_SOURCES = (*SOURCES, EMPTY)
_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, float("inf"))
_SERIES = (
    *product(["requests"], ROUTES, _STATUSES),
    *product(["bucket"], ROUTES, range(len(_BOUNDS))),
    *product(["seconds"], ROUTES),
    *product(["lists"], (*_SOURCES, SHORT)),
    *("loads", "loaded at", "refusals", "stale"),
)
_COLUMN: dict[Any, int] = {series: column for column, series in enumerate(_SERIES)}
WIDTH = len(_SERIES)


class Metrics:
    """Writes one row of `table`, a buffer of WIDTH doubles for each process, and reads them all."""

    def __init__(self, table: Any = None, row: int = 0) -> None:
        cells = memoryview((ctypes.c_double * WIDTH)() if table is None else table)
        self._table = np.frombuffer(cells, np.float64).reshape(-1, WIDTH)
        self._own = self._table[row].data
        self._lock = threading.Lock()

    @staticmethod
    def label(path: str) -> str:
        return path if path in ROUTES else OTHER

    def count_request(self, route: str, status: int, seconds: float) -> None:
        with self._lock:
            self._own[_COLUMN["requests", route, status if status in _STATUSES else OTHER]] += 1
            self._own[_COLUMN["bucket", route, bisect_left(_BOUNDS, seconds)]] += 1
            self._own[_COLUMN["seconds", route]] += seconds

    def count_lists(self, sources: Mapping[str, int]) -> None:
        with self._lock:
            for source, lists in sources.items():
                self._own[_COLUMN["lists", source]] += lists

    def count_load(self) -> None:
        self._own[_COLUMN["loads"]] += 1
        self._own[_COLUMN["loaded at"]] = time.time()

    def count_file(self, refused: bool) -> None:
        """Note whether the latest model file was taken up."""
        self._own[_COLUMN["refusals"]] += refused
        self._own[_COLUMN["stale"]] = float(refused)

    def text(self, served: Served) -> bytes:
        """The counts of all workers, and the ages of this one's model."""
        found = [*self._counts(), *_ages(served)]
        return generate_latest(SimpleNamespace(collect=lambda: found))

    def _counts(self) -> Iterator[Metric]:
        total = dict(zip(_SERIES, self._table.sum(0).tolist(), strict=True))
        yield from _of_requests(total)
        yield from _of_lists(total)
        yield CounterMetricFamily(
            "graphcf_model_loads", "Models that workers have taken up.", total["loads"]
        )
        yield CounterMetricFamily(
            "graphcf_model_refusals", "Model files that were refused.", total["refusals"]
        )
        yield GaugeMetricFamily(
            "graphcf_model_stale", "1 if the latest file was refused.", min(total["stale"], 1)
        )
        loaded = GaugeMetricFamily(
            "graphcf_model_loaded_timestamp_seconds",
            "When a worker took up its model.",
            labels=["worker"],
        )
        for worker, moment in enumerate(self._table[:, _COLUMN["loaded at"]].tolist()):
            if moment:
                loaded.add_metric([str(worker)], moment)
        yield loaded


def _ages(served: Served) -> Iterator[Metric]:
    for name, text, moment in (
        ("model", "Since the model's file was written.", served.written),
        ("newest_event", "Since the model's newest event.", served.newest_event),
    ):
        if moment is not None:
            yield GaugeMetricFamily(f"graphcf_{name}_age_seconds", text, time.time() - moment)


def _of_lists(total: Mapping[Any, float]) -> Iterator[Metric]:
    lists = CounterMetricFamily("graphcf_lists", "Lists, by their source.", labels=["source"])
    for source in _SOURCES:
        lists.add_metric([source], total["lists", source])
    yield lists
    yield CounterMetricFamily(
        "graphcf_short_lists", "Lists with some items, but fewer than k.", total["lists", SHORT]
    )
    shares = GaugeMetricFamily(
        "graphcf_lists_share", "Of all lists since the server started.", labels=["kind"]
    )
    count = max(sum(total["lists", source] for source in _SOURCES), 1)
    for kind, series in ("fallback", POPULAR), (SHORT, SHORT), (EMPTY, EMPTY):
        shares.add_metric([kind], total["lists", series] / count)
    yield shares


def _of_requests(total: Mapping[Any, float]) -> Iterator[Metric]:
    requests = CounterMetricFamily("graphcf_requests", "Requests.", labels=["route", "status"])
    for route, status in product(ROUTES, _STATUSES):
        # Those that people alert on start at zero, or the first of them would show no rise.
        if (count := total["requests", route, status]) or status in (200, 500):
            requests.add_metric([route, str(status)], count)
    yield requests
    seconds = HistogramMetricFamily(
        "graphcf_request_duration_seconds", "The time to answer.", labels=["route"]
    )
    for route in ROUTES:
        counts = accumulate(total["bucket", route, at] for at in range(len(_BOUNDS)))
        buckets = list(zip(map(floatToGoString, _BOUNDS), counts, strict=True))
        seconds.add_metric([route], buckets, total["seconds", route])
    yield seconds
