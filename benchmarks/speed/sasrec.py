"""Time the default model and RecTools' SASRec to their accuracy on Beauty, on one core each.

    python -m benchmarks.speed.sasrec SPLITS TASKS [--times 20]

Both follow the papers' protocol. SASRec trains for that many times as long as the last budget took.
"""

import time

import graphcf
from benchmarks.accuracy.tasks import as_in_the_papers
from benchmarks.common import parser, record, training_set
from benchmarks.peers.runner import peers_on

# RecTools' own benchmark has 256 factors and 50 events, which makes an epoch far dearer on a CPU.
SETTINGS = {"n_factors": 64, "n_blocks": 1, "n_heads": 1, "session_max_len": 12, "lr": 0.003}
LOSS = {"loss": "sampled_softmax", "n_negatives": 256, "dropout_rate": 0.2}


def main() -> None:
    arguments = parser(__doc__, "splits", "tasks", threads=False, peers=True)
    arguments.add_argument("--times", type=float, default=20)
    arguments.add_argument("--budgets", type=int, nargs="+", default=[15, 30, 120])
    args = arguments.parse_args()
    folder, table = args.tasks / "beauty", args.results / "sasrec.csv"
    for _ in range(2):  # loads the kernels
        graphcf.Auto(budget=9).fit(training_set(args.splits, "amazon-electronics"), threads=1)
    train = graphcf.read(folder / "train.csv.gz", in_order=True)
    for budget in args.budgets:
        started = time.process_time()
        model = graphcf.Auto(budget=budget).fit(train, threads=1)
        seconds = time.process_time() - started
        row = {"seconds": round(seconds)} | as_in_the_papers(folder, model)
        record(table, {"model": f"auto, budget {budget}", "epoch": ""}, row)
    with peers_on(args.splits, args.environments) as peers:
        asked = {"folder": str(folder.resolve()), "threads": 1, "seconds": args.times * seconds}
        for epoch, row in enumerate(
            peers.run("rectools", "sasrec", **asked, **SETTINGS, **LOSS), 1
        ):
            row = {
                name: round(value, None if name == "seconds" else 4) for name, value in row.items()
            }
            record(table, {"model": "SASRec", "epoch": epoch}, row)


if __name__ == "__main__":
    main()
