"""What each peer's script shares. A peer runs in its own environment, without graphcf.

A script is called with a folder that holds train.npz, a task's name and its JSON arguments. It
prints one JSON result, and saves any vectors in that folder for graphcf's evaluator to score.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse


def folder():
    return Path(sys.argv[1])


def training_matrix():
    arrays = np.load(folder() / "train.npz")
    ones = np.ones(len(arrays["indices"]), np.float32)
    return scipy.sparse.csr_matrix((ones, arrays["indices"], arrays["indptr"].astype(np.int32)))


def save_vectors(name, users, items):
    np.savez(folder() / f"{name}.npz", users=users, items=items)
    return f"{name}.npz"


def seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def median_seconds(call, repeats, warm_ups=2):
    return statistics.median([seconds(call) for _ in range(warm_ups + repeats)][warm_ups:])


def serve(*tasks):
    task = {each.__name__: each for each in tasks}[sys.argv[2]]
    print(json.dumps(task(**json.loads(sys.argv[3]))))
