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
RUN = {str(u): dict(zip(f["item"], f["score"], strict=True)) for u, f in SHUFFLED.groupby("user")}
PAIRS = {user: [(item, 1 / item) for item in items] for user, items in LISTS.items()}
LOG = interactions({"ann": "ab"})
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
    "ranx.json": lambda: json.dumps(RUN),
    "records.json": lambda: json.dumps(
        {u: [{"score": s, "item": i} for i, s in scores.items()] for u, scores in RUN.items()}
    ),
    "tuples.csv": lambda: NESTED.assign(recommendations=PAIRS.values()).to_csv(),
    "mahout.txt": lambda: lines(
        f"{u}\t[{','.join(f'{i}:{s}' for i, s in pairs)}]" for u, pairs in PAIRS.items()
    ),
    "merged.csv": lambda: FRAME.assign(user=FRAME["user"].where(FRAME["rank"] == 1)).to_csv(),
    "slot.csv": lambda: SCORED.assign(slot="home", position=1, order=range(48)).to_csv(),
    "rang.csv": lambda: RANKED.rename(columns={"rank": "Rang"}).assign(price=9.5).to_csv(),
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
    lists = read_lists(source, LOG)
    rows = np.split(np.array(lists.items.decode(lists.indices), int), lists.indptr[1:-1])
    return dict(zip(map(int, all_ids(lists.users)), map(list, rows), strict=True))


@pytest.mark.parametrize("name", SPELLINGS)
def test_files_as_other_tools_write_them(tmp_path, name):
    content = SPELLINGS[name]()
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert plain(tmp_path / name) == LISTS


def test_frames_and_mappings():
    frames = SCORED, pl.from_pandas(RANKED).lazy(), NESTED, WIDE, SHUFFLED.astype(str)
    for source in *frames, FRAME.groupby("user")["item"].agg(list), LISTS, RUN, PAIRS:
        assert plain(source) == LISTS


def test_ids_that_lost_their_leading_zeros_are_the_logs():
    test = interactions({"007": ["0110912"], "8": ["012"], "9": ["12"]})
    frame = pd.DataFrame({"user": [7, 8, 9], "item": [110912, 12, 12]})
    assert graphcf.evaluate(frame, test, 1)["recall@1"] == pytest.approx(2 / 3)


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
        ({"user": ["ann"], "item": ["a"], "y_hat": [0.3]}, "Name it score or distance"),
        ({"user": "ann", "item": [*"abcd"], "rank": [1, 2, 1, 2]}, "several items at one rank"),
        ({"x": ["ann"], "y": ["a"], "z": ["b"]}, "Name them user and item"),
        ({"user": ["ann"], "item": [""]}, "The lists are empty"),
    ],
)
def test_mistakes(columns, message):
    with pytest.raises(graphcf.DataError, match=message):
        graphcf.evaluate(pd.DataFrame(columns), interactions({"ann": "ab"}))
