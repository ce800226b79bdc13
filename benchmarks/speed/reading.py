"""Time reading a large CSV with text ids, against pandas, factorize and a SciPy matrix.

Each reading runs in a process of its own, the two in turn, and the median is kept. Imports and
loading the compiled kernel happen before the clock starts; `process` includes them.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHAPES = {"ids": "user_id, item_id", "full": "user_id, item_id, rating, timestamp"}


def generate(path: Path, rows: int, columns: str) -> None:
    """A shuffled log with a user per 20 rows, an item per 100, and a few very popular items."""
    import duckdb

    def draw(name: str, count: int, skew: float) -> str:
        share = f"hash(range, '{name}') / 2 ** 64"
        return f"md5('{name}' || floor({count} * ({share}) ** {skew})::INT)"

    log = f"""
        SELECT 'u' || left({draw("user", rows // 20, 1.5)}, 12) AS user_id,
               'B0' || upper(left({draw("item", rows // 100, 3)}, 8)) AS item_id,
               1 + hash(range) % 5 AS rating, 1600000000 + 3 * range AS timestamp
        FROM range({rows})"""
    duckdb.sql("SET enable_progress_bar = false")
    duckdb.sql(f"SELECT {columns} FROM ({log})").write_csv(str(path))


def with_graphcf(path: Path) -> int:
    from graphcf import read

    return len(read(path))


def with_pandas(path: Path) -> int:
    import numpy as np
    import pandas as pd
    from scipy import sparse

    frame = pd.read_csv(path)
    users, items = pd.factorize(frame["user_id"])[0], pd.factorize(frame["item_id"])[0]
    values = (
        frame["rating"].to_numpy(np.float32) if "rating" in frame else np.ones(len(frame), "f4")
    )
    return sparse.csr_array((values, (users, items))).nnz


READERS = {"graphcf": with_graphcf, "pandas": with_pandas}


def measure(reader: str, path: Path) -> None:
    READERS[reader](path.with_name("small.csv"))
    start = time.perf_counter()
    pairs = READERS[reader](path)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(json.dumps({"pairs": pairs, "seconds": seconds, "GB": peak}))


def run(reader: str, path: Path) -> dict[str, float]:
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, __file__, "--measure", reader, path])
    return json.loads(output) | {"process": time.perf_counter() - start}


def compare(path: Path, repeats: int) -> None:
    runs = [{reader: run(reader, path) for reader in READERS} for _ in range(repeats)]
    ours, theirs = (
        {key: statistics.median(one[reader][key] for one in runs) for key in runs[0][reader]}
        for reader in READERS
    )
    assert ours["pairs"] == theirs["pairs"]
    for key in ("seconds", "process", "GB"):
        ratio = theirs[key] / ours[key]
        print(f"{path.stem} {key}: graphcf {ours[key]:.2f}, pandas {theirs[key]:.2f}, {ratio:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure[0], Path(arguments.measure[1]))
        return
    for shape in arguments.shape or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"{shape}.csv"
            generate(path.with_name("small.csv"), 1000, SHAPES[shape])
            generate(path, arguments.rows, SHAPES[shape])
            compare(path, arguments.repeats)


if __name__ == "__main__":
    main()
