"""Compare this checkout with another, such as the last release, on Gowalla's presets.

    git worktree add ../released 86d28e2
    python -m benchmarks.speed.released SPLITS ../released [--turns 2]

The two take turns, each in a process of its own, and each keeps its best. Nothing is recorded.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import parser

# It uses only the public API, and so runs under any release.
MEASURE = """
import json, resource, subprocess, sys, time, timeit, graphcf
name, split, file = sys.argv[1:]
train, kind = graphcf.read(split + "/train.txt"), getattr(graphcf, name)
kind(preset="gowalla", epochs=0.1).fit(train).recommend_all(20)  # loads the kernels
started = time.perf_counter()
model = kind(preset="gowalla").fit(train)
found = {"fit seconds": time.perf_counter() - started}
found["recall@20"] = graphcf.evaluate(model, graphcf.read(split + "/test.txt"), 20)["recall@20"]
model.save(file)
command = [sys.executable, "-m", "graphcf", "recommend", file, "--user", "7"]
calls = {
    "every list, seconds": (lambda: model.recommend_all(20), 1),
    "one list, seconds": (lambda: model.recommend("7", 20), 200),
    "one history, seconds": (lambda: model.recommend(k=20, history=["1", "2", "3"]), 100),
    "start-up, seconds": (lambda: subprocess.run(command, capture_output=True, check=True), 1),
}
for label, (call, number) in calls.items():
    found[label] = min(timeit.repeat(call, number=number, repeat=3)) / number
found["peak MB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(json.dumps(found))
"""


def measured(checkout: Path, model: str, split: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", MEASURE, model, split, Path(folder, "model")]
        source = {"PYTHONPATH": str(checkout.resolve() / "src")}
        return json.loads(subprocess.check_output(command, env=os.environ | source))


def main() -> None:
    arguments = parser(__doc__, threads=False)
    arguments.add_argument("checkout", type=Path)
    arguments.add_argument("--turns", type=int, default=2)
    args = arguments.parse_args()
    checkouts = Path(__file__).parents[2], args.checkout
    for model in "LightGCN", "UltraGCN", "NGCF":
        turns = [
            [measured(each, model, args.splits / "gowalla") for each in checkouts]
            for _ in range(args.turns)
        ]
        for name in turns[0][0]:
            ours, theirs = (min(turn[side][name] for turn in turns) for side in (0, 1))
            print(
                f"{model}, {name}: {ours:.5g} against {theirs:.5g} ({ours / theirs:.2f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
