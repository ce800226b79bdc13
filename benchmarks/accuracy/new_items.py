"""Score lists on items that training never saw.

    python -m benchmarks.accuracy.new_items TASKS LOGS [--only beauty]

It needs LightFM: `pip install rectools-lightfm`.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import graphcf
from benchmarks.common import Row, parser, record
from benchmarks.tables import report

K, HIDDEN = 20, 0.2
CUTS = 0.1, 0.2, 0.3
_EPOCHS = 5, 10, 20, 40
Scores = Callable[[np.ndarray], np.ndarray]
"""From some users to their scores of the hidden items."""


class Task:
    """A log in order, without a random fifth of its items, and without each user's last event."""

    def __init__(self, log: pl.DataFrame, tags: sparse.csr_array, seed: int) -> None:
        items = log["item"].unique().sort().to_numpy()
        self.hidden = items[np.random.default_rng(seed).random(len(items)) < HIDDEN]
        is_hidden, is_last = pl.col("item").is_in(self.hidden), pl.col("user").is_last_distinct()
        self.train, self.tags = log.filter(~is_hidden & ~is_last), tags
        self._shape = log["user"].max() + 1, tags.shape[0]
        known = log.filter(pl.col("user").is_in(self.train["user"].implode()))
        self.truths = {
            "next": self.matrix(known.filter(is_hidden & is_last))[:, self.hidden],
            "any": self.matrix(known.filter(is_hidden))[:, self.hidden],
        }

    def matrix(self, log: pl.DataFrame, decay: float = 1.0) -> sparse.csr_array:
        later = log.select(pl.int_range(pl.len()).reverse().over("user")).to_series().to_numpy()
        return sparse.csr_array((decay**later, log["user", "item"].to_numpy().T), self._shape, "f4")

    def recall(self, scores: Scores, truth: str, most: int | None = None) -> float:
        wanted, total = self.truths[truth], 0.0
        users = wanted.sum(1).nonzero()[0][:most]
        for some in np.array_split(users, 1 + len(users) // 2000):
            top, own = np.argpartition(-scores(some), K)[:, :K], wanted[some].toarray()
            total += (np.take_along_axis(own, top, 1).sum(1) / own.sum(1)).sum()
        return float(total / len(users))


def tf_idf(task: Task, smooth: float, decay: float) -> Scores:
    """The cosine of an item and the sum of the user's items."""
    vectors = task.tags * (np.log((task.tags.shape[0] + 1) / (task.tags.sum(0) + 1)) + smooth)
    vectors = (vectors / np.sqrt((vectors**2).sum(1) + 1e-20)[:, None]).tocsr().astype("f4")
    profiles = task.matrix(task.train, decay) @ vectors
    return lambda users: (vectors[task.hidden] @ profiles[users].toarray().T).T


def lightfm(task: Task, factors: int, ids: bool, threads: int) -> Iterator[tuple[int, Scores]]:
    """WARP with the tags as features, after each of _EPOCHS. Hidden items are no negatives."""
    from lightfm import LightFM

    proven = task.train["item"].unique().sort().to_numpy()
    features = task.tags.astype("f4")
    if ids:
        features = sparse.hstack([features, sparse.eye_array(features.shape[0]).tocsr()[:, proven]])
    features = _narrow(features).tocsr()
    model = LightFM(factors, loss="warp", max_sampled=30, random_state=0)
    pairs = _narrow(task.matrix(task.train)[:, proven])

    def scores(users: np.ndarray) -> np.ndarray:
        biases, vectors = model.get_item_representations(features[task.hidden])
        return model.user_embeddings[users] @ vectors.T + biases

    for done, epochs in zip((0, *_EPOCHS), _EPOCHS, strict=False):
        model.fit_partial(pairs, None, features[proven], epochs=epochs - done, num_threads=threads)
        yield epochs, scores


def _narrow(matrix: sparse.sparray) -> sparse.coo_matrix:
    """With the 32-bit indices that LightFM demands."""
    cells = matrix.tocoo()
    return sparse.coo_matrix((cells.data, tuple(np.int32(cells.coords))), cells.shape, "f4")


def ours(task: Task, catalog: Path, threads: int) -> tuple[Scores, float]:
    """The order among new items is the same for every model, so the quickest is fitted."""
    model = graphcf.Popular().fit(graphcf.read(task.train, in_order=True), threads=threads)
    graphcf.update(model, catalog=catalog, threads=threads)  # imports and kernels
    started = time.process_time()
    model = graphcf.update(model, catalog=catalog, threads=threads)
    seconds = time.process_time() - started

    def scores(users: np.ndarray) -> np.ndarray:
        rows, out = model.recommend(users, K, task.hidden), np.zeros((len(users), len(task.hidden)))
        out[users.searchsorted(rows["user"]), task.hidden.searchsorted(rows["item"])] = 1
        return out

    return scores, seconds


def among_hidden(folder: Path, threads: int) -> Iterator[tuple[str, Row]]:
    """The peers' settings are chosen by hiding a fifth of what is left."""
    parts = [pl.read_csv(folder / f"{part}.csv.gz") for part in ("train", "valid", "test")]
    log = pl.concat(parts).sort("user", maintain_order=True)
    cells = pl.read_csv(catalog := folder / "items.csv.gz").with_columns(
        pl.col("tags").str.split("|")
    )
    cells = cells.explode("tags").drop_nulls().unique().sort("item", "tags")
    places = cells["item"].to_numpy(), cells["tags"].rank("dense").to_numpy() - 1
    tags = sparse.csr_array((np.ones(len(cells)), places))
    task = Task(log, tags, 0)
    valid = Task(task.train, tags, 1)

    def row(scores: Scores, seconds: float, settings: object = "") -> Row:
        recalls = {truth: round(task.recall(scores, truth), 4) for truth in task.truths}
        return recalls | {"seconds": round(seconds, 2), "settings": settings}

    def worth(scores: Scores) -> float:
        return sum(valid.recall(scores, truth, 3000) for truth in valid.truths)

    yield "graphcf", row(*ours(task, catalog, threads))
    for name, decays in (
        ("TF-IDF profile", [1.0]),
        ("TF-IDF profile, recent first", [0.5, 0.7, 0.9]),
    ):
        best = max(product([0, 1], decays), key=lambda each: worth(tf_idf(valid, *each)))
        started = time.process_time()
        scores = tf_idf(task, *best)
        yield name, row(scores, time.process_time() - started, "idf + {}, decay {}".format(*best))
    tried = {
        (factors, ids, epochs): worth(scores)
        for factors, ids in [(64, False), (64, True), (192, False)]
        for epochs, scores in lightfm(valid, factors, ids, threads)
    }
    factors, ids, epochs = max(tried, key=tried.__getitem__)
    started = time.process_time()
    scores = next(each for done, each in lightfm(task, factors, ids, threads) if done == epochs)
    settings = f"{factors} factors, {epochs} epochs, tags{' and ids' * ids}"
    yield "LightFM", row(scores, time.process_time() - started, settings)


def cut_by_time(folder: Path, share: float, threads: int) -> Row:
    """The default model with the whole catalogue, and the same with its new items left out."""
    train, test = graphcf.read(folder / "ratings.dat").split("time", test_share=share)
    events = train.events()
    ids = train.users.decode(events.users), train.items.decode(events.items)
    log = pl.DataFrame({"user": ids[0], "item": ids[1], "time": events.times // 10**6})
    model = graphcf.Auto().fit(graphcf.read(log, catalog=folder / "movies.dat"), threads=threads)
    without = graphcf.Recommender(replace(model.pipeline, new_items=None), {}, model.recipe)
    users, pairs = test.users.decode(test.pairs.user_indices()), test.pairs
    wanted = set(zip(users, test.items.decode(pairs.indices), strict=True))
    lists = model.recommend(sorted({*users} & {*ids[0]}), 10)
    proven = set(ids[1])
    new = [(row.user, row.item) in wanted for row in lists if row.item not in proven]
    scores = {
        name: round(graphcf.evaluate(each, test, 10)["ndcg@10"], 4)
        for name, each in (("without", without), ("with", model))
    }
    return scores | {"places": round(len(new) / len(lists), 4), "hits": sum(new)}


def main() -> None:
    arguments = parser(__doc__, "tasks", "logs")
    arguments.add_argument("--only", action="append")
    given = arguments.parse_args()
    threads, names = given.threads or 1, given.only or ["beauty", "toys", "movietweetings"]
    for name in sorted({"beauty", "toys"} & set(names)):
        for method, row in among_hidden(given.tasks / name, threads):
            record(given.results / "hidden_items.csv", {"dataset": name, "method": method}, row)
    for share in CUTS * ("movietweetings" in names):
        row = cut_by_time(given.logs / "movietweetings-100k", share, threads)
        record(given.results / "new_items.csv", {"test share": share}, row)
    report.update(given.results)


if __name__ == "__main__":
    main()
