"""Lists from other tools: every way of writing them, their faults, and trec_eval's figures."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import polars as pl
import pytest
import pytrec_eval
from block_data import shop
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits
from toy_models import all_ids, interactions

import graphcf
from graphcf.io.ranked_lists import read_lists

LISTS = {user: [(7 * user + 11 * n) % 40 + 100 for n in range(4)] for user in range(50, 62)}
FRAME = pd.DataFrame(
    [(u, i, n + 1, 2.5 - n) for u, items in LISTS.items() for n, i in enumerate(items)],
    columns=["user", "item", "rank", "score"],
)
SHUFFLED = FRAME.sample(frac=1, random_state=0)
SCORED, RANKED = SHUFFLED.drop(columns="rank"), SHUFFLED.drop(columns="score")
NESTED = pd.DataFrame({"user_id": LISTS.keys(), "recommendations": LISTS.values()})
WIDE = pd.DataFrame.from_dict(LISTS, "index")
TREC = {"recall": "recall", "ndcg": "ndcg_cut", "precision": "P", "map": "map_cut"}


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


SPELLINGS = {
    "rank.csv": lambda: RANKED.to_csv(),
    "from-zero.csv": lambda: RANKED.assign(rank=RANKED["rank"] - 1).to_csv(index=False),
    "score.tsv": lambda: SCORED.to_csv(sep="\t", index=False),
    "order.csv": lambda: FRAME[["item", "user"]].to_csv(index=False),
    "german.csv": lambda: SCORED.to_csv(sep=";", decimal=",", index=False).encode("utf-16"),
    "thousands.csv": lambda: (SCORED.assign(score=SCORED["score"] * 999)).to_csv(
        float_format="{:,.1f}".format, index=False
    ),
    "floats.csv": lambda: SHUFFLED.astype(float).to_csv(index=False),
    "names.csv": lambda: SCORED.set_axis(["CustomerID", "StockCode", "pred"], axis=1).to_csv(),
    "foreign.csv": lambda: SCORED.set_axis(["kunde", "ware", "als_score"], axis=1).to_csv(),
    "distance.csv": lambda: RANKED.rename(columns={"rank": "distance"}).to_csv(index=False),
    "joined.csv": lambda: RANKED[:20].to_csv(index=False) + RANKED[20:].to_csv(index=False),
    "bare-rank.csv": lambda: RANKED.to_csv(index=False, header=False),
    "bare-rank-first.csv": lambda: RANKED.iloc[:, [0, 2, 1]].to_csv(index=False, header=False),
    "bare-score.csv": lambda: SCORED.to_csv(index=False, header=False),
    "bare-both.csv": lambda: SHUFFLED.to_csv(index=False, header=False),
    "run.trec": lambda: lines(f"{u} Q0 {i} {r} {s} als" for _, u, i, r, s in SHUFFLED.itertuples()),
    "lines.txt": lambda: lines(" ".join(map(str, [u, *items])) for u, items in LISTS.items()),
    "wide.csv": lambda: WIDE.add_prefix("rec_").rename_axis("user").to_csv(),
    "matrix.csv": lambda: WIDE.to_csv(),
    "cells.csv": lambda: NESTED.to_csv(index=False),
    "bars.csv": lambda: lines(
        ["customer_id,prediction", *(f"{u},{' '.join(map(str, i))}" for u, i in LISTS.items())]
    ),
    "rows.jsonl": lambda: SCORED.to_json(orient="records", lines=True),
    "keyed.json": lambda: json.dumps(LISTS),
    "personalize.jsonl": lambda: lines(
        json.dumps({"input": {"userId": u}, "output": {"recommendedItems": i}, "error": None})
        for u, i in LISTS.items()
    ),
    "spark.jsonl": lambda: lines(
        json.dumps({"userId": u, "recommendations": part[["item", "score"]].to_dict("records")})
        for u, part in SHUFFLED.groupby("user")
    ),
    "rank.parquet": lambda: RANKED.to_parquet(),
    "nested.parquet": lambda: NESTED.to_parquet(),
}


def plain(source):
    lists = read_lists(source, {})
    rows = np.split(np.array(lists.items.decode(lists.indices), int), lists.indptr[1:-1])
    return dict(zip(map(int, all_ids(lists.users)), map(list, rows), strict=True))


@pytest.mark.parametrize("name", SPELLINGS)
def test_files_as_other_tools_write_them(tmp_path, name):
    content = SPELLINGS[name]()
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert plain(tmp_path / name) == LISTS


def test_frames_and_mappings():
    for source in SCORED, pl.from_pandas(RANKED), NESTED, LISTS, SHUFFLED.astype(str):
        assert plain(source) == LISTS


def test_implicits_lists_get_trec_evals_figures():
    train, test = shop()
    matrix = train.pairs.to_scipy(np.ones(len(train), "f4"))
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(8, iterations=3, num_threads=1, random_state=0)
        als.fit(matrix, show_progress=False)
        top, scores = als.recommend(np.arange(len(train.users)), matrix, N=10)
    users = np.repeat(all_ids(train.users), 10)
    frame = pd.DataFrame({"user": users, "item": train.items.decode(top.ravel())})
    frame = frame.assign(score=scores.ravel()).sample(frac=0.9, random_state=0)
    frame = frame[frame["user"] != frame["user"].iloc[0]]

    def sets(data):
        pairs = data.users.decode(data.pairs.user_indices()), data.items.decode(data.pairs.indices)
        return pd.Series(pairs[1], pairs[0]).groupby(level=0).agg(set).to_dict()

    run = {u: dict(zip(f["item"], f["score"], strict=True)) for u, f in frame.groupby("user")}
    had, wanted = sets(train), sets(test)
    new = {user: items - had[user] for user, items in wanted.items() if user in had}
    for truth, options in (wanted, {}), (new, {"train": train}):
        qrels = {user: dict.fromkeys(items, 1) for user, items in truth.items() if items}
        judge = pytrec_eval.RelevanceEvaluator(qrels, {f"{name}.10" for name in TREC.values()})
        theirs = pd.DataFrame(judge.evaluate(run)).sum(axis=1) / len(qrels)
        with pytest.warns(UserWarning, match="short lists"):
            ours = graphcf.evaluate(frame, test, 10, **options)
        for name, their_name in TREC.items():
            assert 0 < ours[f"{name}@10"] == pytest.approx(theirs[f"{their_name}_10"], abs=1e-9)


def test_a_models_own_lists_score_as_the_model_does():
    train, test = shop()
    model = graphcf.Popular().fit(train)
    expected = graphcf.evaluate(model, test, [3, 10])
    found = graphcf.evaluate(model.recommend(all_ids(test.users)), test, [3, 10], train=train)
    assert (found, found.counts) == (expected, expected.counts)
    assert found.new_users == expected.new_users


def test_every_fault_is_counted_and_none_helps():
    train = interactions({"ann": "ab", "bob": "bc", "cy": "ad", "di": "d"})
    test = interactions({"ann": "cz", "bob": "a", "cy": "b"})
    rows = [("ann", i) for i in ["a", "z", "z", "??", "c"]] + [("bob", "a"), ("di", "a")]
    frame = pd.DataFrame([*rows, ("bob", None)], columns=["user", "item"])
    with pytest.warns(UserWarning, match="users without a list, who score 0: 1; short lists: 1"):
        metrics = graphcf.evaluate(frame, test, 3, train=train)
    assert list(asdict(metrics.lists).values()) == [3, 1, 1, 1, 1, 1, 1, 1, 1]
    # Ann's new item z is a hit in second place, Bob's first, and Cy has no list.
    assert metrics["mrr@3"] == pytest.approx((1 / 2 + 1 + 0) / 3)
    assert metrics["recall@3"] == pytest.approx((1 / 2 + 1 + 0) / 3)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"user": [0, 1], "item": ["a", "b"]}, "No user in the lists"),
        ({"user": ["ann"], "item": [3]}, "No item in the lists"),
        ({"user": ["ann"], "item": ["a"], "rank": ["first"]}, "'first' in the column of ranks"),
        ({"x": ["ann"], "y": ["a"], "z": ["b"]}, "Name them user and item"),
        ({"user": ["ann"], "item": [""]}, "The lists are empty"),
    ],
)
def test_mistakes(columns, message):
    with pytest.raises(graphcf.DataError, match=message):
        graphcf.evaluate(pd.DataFrame(columns), interactions({"ann": "ab"}))
