"""One process that reads, trains with checkpoints and saves, as `graphcf train` does.

    python -m benchmarks.scale.one_run TRAIN TEST OUT MODEL SETTINGS

It prints the time and the peak memory up to each stage, and the recall before and after training.
"""

import json
import sys
import time
from pathlib import Path

import graphcf
from benchmarks.common import RECALL, K, read_table
from benchmarks.scale.peak_memory import peak_gigabytes
from graphcf.backends import open_backend
from graphcf.evaluation.evaluator import Evaluator
from graphcf.models import MODELS
from graphcf.scoring import ItemBias


def main(train: str, test: str, out: str, name: str, settings: str) -> None:
    row, curve, checkpoint = {}, Path(f"{out}.csv"), Path(f"{out}.checkpoint")

    def timed(stage, work):
        started, result = time.perf_counter(), work()
        row[f"{stage} seconds"] = round(time.perf_counter() - started, 2)
        row[f"{stage} gigabytes"] = peak_gigabytes()
        return result

    def recall(scorer):
        return round(evaluator.measure(scorer, open_backend(), K)[RECALL], 5)

    class Watched(MODELS[name]):
        def _trainer(self, *arguments):
            trainer = timed("start", lambda: MODELS[name]._trainer(self, *arguments))
            row["start recall"] = timed("scoring the start", lambda: recall(trainer.scorer()))
            return trainer

    data = timed("read", lambda: graphcf.read(train))
    evaluator, model = (
        Evaluator(data, graphcf.read(test)),
        Watched(**json.loads(settings), stop_at=1),
    )
    trained = timed(
        "fit", lambda: model.fit(data, checkpoint=checkpoint, curve=curve, progress=True)
    )
    timed("save", lambda: trained.save(out))
    last, recipe = read_table(curve)[-1], model._for(data)
    row["fit seconds"] = round(row["fit seconds"] - row.pop("scoring the start seconds"), 2)
    del row["scoring the start gigabytes"]
    row |= {
        "passes": float(last["epoch"]),
        "pass seconds": round(float(last["seconds"]) / float(last["epoch"]), 2),
        "estimate gigabytes": round(recipe._memory(data, open_backend()) / 1e9, 3),
        "popular recall": recall(ItemBias.popularity(data.pairs)),
        "recall": recall(trained.scorer),
    }
    for file in Path(out), curve, checkpoint:
        file.unlink(missing_ok=True)
    print(json.dumps(row))


if __name__ == "__main__":
    main(*sys.argv[1:])
