"""Run an authors' preset for its published number of epochs, and record its test curve.

    python -m benchmarks.accuracy.authors SPLITS lightgcn gowalla

The curve only reports: the result is its last point. These runs take up to hours, so an
interrupted one goes on from its last point when it is started again. `xsimgcl yelp2018` runs
the example of that name.
"""

from benchmarks.common import RECALL, K, accuracy, parser, test_evaluator, training_set, write_table
from graphcf import TorchModel
from graphcf.backends import open_device
from graphcf.models import MODELS
from graphcf.training.checkpoint import Checkpoint


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("model")
    arguments.add_argument("dataset")
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--every", type=int, default=10, help="epochs between points")
    arguments.add_argument("--epochs", type=int, help="to see the curve past the published length")
    arguments.add_argument("--device", default="cpu")
    args = arguments.parse_args()

    longer = {"epochs": args.epochs} if args.epochs else {}
    if args.model == "xsimgcl":
        from examples.xsimgcl import PUBLISHED, XSimGCL

        model = TorchModel(XSimGCL(), **PUBLISHED | longer)
    else:
        model = MODELS[args.model](preset=f"{args.dataset}-authors", **longer)
    train, device = training_set(args.splits, args.dataset), open_device(args.device, args.threads)
    trainer, evaluator = (
        model.trainer(train, device, args.seed),
        test_evaluator(args.splits, args.dataset),
    )
    table = args.results / "authors" / f"{args.model}-{args.dataset}-seed{args.seed}.csv"
    table.parent.mkdir(parents=True, exist_ok=True)
    checkpoint = Checkpoint(table.with_suffix(".checkpoint"), model.settings_for(train))
    curve = []
    if checkpoint.path.exists():
        state, journal = checkpoint.read()
        trainer.restore(state, journal["done"])
        curve = journal["curve"]

    while trainer.done < trainer.steps:
        steps = min(args.every * trainer.batches.per_epoch, trainer.steps - trainer.done)
        loss = float(sum(trainer.step() for _ in range(steps))) / steps
        metrics = evaluator.measure(trainer.scorer(), device.host, K)
        epoch = trainer.done // trainer.batches.per_epoch
        curve.append(
            {"epoch": epoch, "loss": f"{loss:.6g}"} | accuracy(metrics) | {"device": args.device}
        )
        print(f"epoch {epoch}: loss {loss:.6g}, {RECALL} {metrics[RECALL]:.4f}", flush=True)
        write_table(table, curve)
        if checkpoint.is_due():
            checkpoint.write(trainer.state(), {"done": trainer.done, "curve": curve})
    checkpoint.path.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
