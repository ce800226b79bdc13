"""Write a seeded power-law graph with planted communities, as FOLDER/train and FOLDER/test.

    python -m benchmarks.scale.planted FOLDER --edges 100_000_000

By default there are 3 users and 0.5 items to every 100 edges. Items fall into communities of
about 500. A user takes half of their items from one community, 30% from a second and 20% from
anywhere, always by popularity. Popularity follows Zipf's law and activity Pareto's.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from graphcf.io.writing import write_rows

ITEMS_IN_COMMUNITY = 500
SHARES = 0.5, 0.3, 0.2
ZIPF_EXPONENT, PARETO_EXPONENT, MOST_ACTIVITY = 0.7, 2.0, 100
TEST_USERS, TEST_DRAWS = 2000, 10
_BLOCK_EDGES = 1 << 20

Columns = dict[str, np.ndarray]


class Planted:
    def __init__(self, users: int, items: int, seed: int = 0) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self.users, self.items = users, items
        communities = max(4, items // ITEMS_IN_COMMUNITY)
        # Items are drawn by their place on a line on which each community is one stretch.
        self._item_at = rng.permutation(items)
        self._ends = np.cumsum((1.0 + rng.permutation(items)) ** -ZIPF_EXPONENT)
        edges = np.append(0, self._ends)[np.linspace(0, items, communities + 1).astype(int)]
        self._starts, self._lengths = np.append(edges[:-1], 0), np.append(np.diff(edges), edges[-1])
        self._sources = np.full((users, len(SHARES)), communities, np.int32)
        self._sources[:, :-1] = rng.choice(communities, (users, 2), p=np.diff(edges) / edges[-1])
        self._activity = np.minimum(1 + rng.pareto(PARETO_EXPONENT, users), MOST_ACTIVITY)

    def train(self, edges: int) -> Iterator[Columns]:
        """Exactly that many distinct edges, a block of users at a time."""
        if edges > self.users * self.items / 4:
            raise SystemExit("That is too dense: ask for fewer edges, or more users or items.")
        blocks = np.array_split(np.arange(self.users), -(-edges // _BLOCK_EDGES))
        for users in blocks:
            wanted = edges * (users[-1] + 1) // self.users - edges * users[0] // self.users
            chances = self._activity[users] / self._activity[users].sum()
            keys = np.empty(0, np.int64)
            while missing := wanted - len(keys):
                drawn = users.repeat(self._rng.multinomial(missing, chances))
                keys = np.sort(np.append(keys, drawn * self.items + self._items_for(drawn)))
                keys = keys[np.diff(keys, prepend=-1) > 0]
            self._rng.shuffle(keys)
            yield {"user": keys // self.items, "item": keys % self.items}

    def test(self) -> Iterator[Columns]:
        """Further draws for some users. Evaluation leaves out those that training also has."""
        users = np.arange(0, self.users, max(1, self.users // TEST_USERS)).repeat(TEST_DRAWS)
        yield {"user": users, "item": self._items_for(users)}

    def _items_for(self, users: np.ndarray) -> np.ndarray:
        sources = self._sources[users, self._rng.choice(len(SHARES), len(users), p=SHARES)]
        places = self._starts[sources] + self._rng.random(len(users)) * self._lengths[sources]
        return self._item_at.take(self._ends.searchsorted(places), mode="clip")


def write_graph(
    folder: Path, edges: int, users: int = 0, items: int = 0, seed: int = 0, kind: str = "parquet"
) -> tuple[Path, Path]:
    """The training and test files. A graph that is already in `folder` is not made again."""
    train, test = folder / f"train.{kind}", folder / f"test.{kind}"
    if not test.exists():
        folder.mkdir(parents=True, exist_ok=True)
        graph = Planted(users or edges * 3 // 100, items or edges // 200, seed)
        write_rows(graph.train(edges), train)
        write_rows(graph.test(), test)
    return train, test


def main() -> None:
    arguments = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    arguments.add_argument("folder", type=Path)
    arguments.add_argument("--edges", type=int, required=True)
    for name in "users", "items", "seed":
        arguments.add_argument(f"--{name}", type=int, default=0)
    arguments.add_argument("--kind", choices=("parquet", "csv"), default="parquet")
    print(*write_graph(**vars(arguments.parse_args())), sep="\n")


if __name__ == "__main__":
    main()
