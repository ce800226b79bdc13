"""RecTools: SASRec on a next-item task, scored as it trains."""

import time

import numpy as np
import pandas as pd
import torch
from harness import serve
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def _dataset(rows):
    rows = rows.set_axis(["user_id", "item_id"], axis=1)
    return Dataset.construct(rows.assign(weight=1.0, datetime=pd.to_datetime(np.arange(len(rows)))))


def _trainer(**_):
    from pytorch_lightning import Trainer

    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
    return Trainer(accelerator="cpu", enable_checkpointing=False, **quiet)


def sasrec(folder, threads, seconds, **settings):
    """The test figures after each epoch, until training has taken `seconds` of processor time."""
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    train, valid, test = (pd.read_csv(f"{folder}/{p}.csv.gz") for p in ("train", "valid", "test"))
    learned, told = _dataset(train), _dataset(pd.concat([train, valid]))
    test = test.set_axis(["user_id", "item_id"], axis=1)
    model = SASRecModel(get_trainer_func=_trainer, recommend_torch_device="cpu", **settings)
    curve, taken = [], 0.0
    while taken < seconds:
        started = time.process_time()
        model.fit_partial(learned, 1, 1)
        taken += time.process_time() - started
        lists = model.recommend(test["user_id"], told, 10, True, on_unsupported_targets="ignore")
        ranks = lists.merge(test)["rank"]
        recall, ndcg = len(ranks) / len(test), (1 / np.log2(ranks + 1)).sum() / len(test)
        curve.append({"seconds": taken, "recall": recall, "ndcg": ndcg})
    return curve


serve(sasrec)
