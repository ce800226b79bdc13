"""Stray dates and crawlers move nothing that lists depend on."""

import numpy as np
import polars
import pytest

import graphcf
from graphcf.backends import open_device
from graphcf.core.processes import ALONE
from graphcf.data.events import NO_TIME
from graphcf.data.outliers import DAY, Period
from graphcf.io.synthetic import shop_log
from graphcf.search.holdout import hold_out

START = 19_000 * DAY


def steady(days=200, per_day=50, seed=0):
    return START + np.random.default_rng(seed).integers(days * DAY, size=days * per_day)


def period(*parts):
    return Period.of(np.concatenate(parts).astype(np.int64), ALONE)


@pytest.mark.parametrize("seed", range(20))
def test_strays_of_any_kind_leave_the_period_alone(seed):
    rng = np.random.default_rng(seed)
    times = steady(rng.integers(1, 400), rng.integers(100, 300), seed)
    ahead = times.max() + DAY * rng.integers(3, 10 ** rng.integers(1, 5), size=rng.integers(1, 5))
    placeholder = rng.choice([0, -25_567 * DAY, NO_TIME, 2_932_000 * DAY])
    block = np.full(int(len(times) * rng.choice([0.02, 0.05, 0.3])), placeholder)
    found = period(times, ahead, block)
    assert found[:2] == (times.min(), times.max())
    assert found.early + found.late + found.undated == len(ahead) + len(block)


@pytest.mark.parametrize(
    "later",
    [
        np.full(100_000, START + 200 * DAY),  # a burst on the last day
        np.full(2, START + 200 * DAY + 5),  # a day that has just begun
        steady(3) + 210 * DAY,  # after the holidays
        steady(14) + 2000 * DAY,  # a relaunch
        steady(300, 5) + 200 * DAY,  # the quiet season
    ],
    ids=["burst", "new day", "holidays", "relaunch", "quiet"],
)
def test_true_traffic_is_believed(later):
    found = period(steady(), later)
    assert (found.now, found.late, found.early) == (later.max(), 0, 0)


def test_a_bulk_import_on_the_first_day_does_not_hide_what_follows():
    times = steady(per_day=10)
    assert period(np.full(50_000, START), times).now == times.max()


def test_many_late_rows_count_as_the_earliest_and_a_few_as_the_latest():
    times = steady()
    for count, end in (3, times.max()), (500, times.min()):
        both = np.append(times, np.full(count, START + 9000 * DAY))
        assert set(period(both).clamped(both)[len(times) :]) == {end}


@pytest.fixture(scope="module")
def clean():
    return polars.DataFrame(shop_log(300)).drop("product_name")


def rows(user, items, date):
    return polars.DataFrame({"customer_id": user, "product_id": items, "order_date": date})


def recent_items(data):
    return graphcf.Recent(half_life=7).fit(data)


@pytest.mark.parametrize("date", ["2025-01-14T00:00:00", "2042-01-01T00:00:00"])
@pytest.mark.parametrize("through_update", [False, True])
def test_a_row_in_the_future_leaves_the_lists_alone(clean, date, through_update):
    stray, expected = rows("C1001", ["P101"], date), recent_items(graphcf.read(clean))
    if through_update:
        model = graphcf.update(expected, graphcf.read(stray))
    else:
        data = graphcf.read(polars.concat([clean, stray]))
        assert "1 row is dated after 2024-12-3" in " ".join(data.report.lines())
        model = recent_items(data)
    ours, theirs = (each.recommend("C1002", 5, deny=["P101"]) for each in (model, expected))
    assert ours["item"] == theirs["item"]
    assert ours["score"] == pytest.approx(theirs["score"], rel=1e-5)


def test_rows_dated_1970_count_as_blank_ones(clean):
    every_20th = polars.int_range(polars.len()) % 20 == 0
    times = [
        graphcf.read(
            clean.with_columns(
                order_date=polars.when(every_20th).then(polars.lit(date)).otherwise("order_date")
            )
        ).pairs.times
        for date in ("1970-01-01T00:00:00", "")
    ]
    np.testing.assert_array_equal(*times)


@pytest.mark.parametrize("through_update", [False, True])
def test_a_crawler_is_left_out_and_named(clean, through_update, tmp_path):
    junk = rows("bot", ["P101", *(f"junk{n}" for n in range(5000))], "2024-12-30T00:00:00")
    expected = graphcf.Popular().fit(graphcf.read(clean))
    if through_update:
        model = graphcf.update(
            graphcf.Popular().fit(graphcf.read(clean[1:])),
            graphcf.read(polars.concat([clean[:1], junk])),
        )
    else:
        model = graphcf.Popular().fit(graphcf.read(polars.concat([clean, junk])))
        assert model.data.report.skipped == {"by a crawler": 5001}
        assert "'bot'" in " ".join(model.data.report.notes)
    np.testing.assert_equal(vars(model.data.pairs), vars(expected.data.pairs))
    model.save(tmp_path / "model")
    assert b"junk" not in (tmp_path / "model").read_bytes()
    # Its later events are few, and would not give it away.
    later = graphcf.read(rows(["bot", "C1001"], ["P102", "new"], "2024-12-31T00:00:00"))
    updated = graphcf.update(graphcf.load(tmp_path / "model"), later)
    assert len(updated.data) == len(expected.data) + 1


def test_a_busy_customer_in_a_quiet_hour_is_no_crawler(clean):
    wide = polars.concat(
        [clean, *(clean.head(1500).with_columns(customer_id=polars.lit(f"w{n}")) for n in range(8))]
    )
    hour = rows(["w0"] * 1200 + [f"C{1001 + n}" for n in range(20)], "P101", "2024-12-31T00:00:00")
    model, new = graphcf.Popular().fit(graphcf.read(wide)), graphcf.read(hour)
    assert new.crawlers == ("w0",)
    assert len(graphcf.update(model, new).data.events()) == len(wide) + len(hour)


def test_a_user_whom_one_update_kept_is_not_dropped_by_the_next(clean):
    junk = rows("busy", [f"rare{n}" for n in range(5000)], "2024-12-30T00:00:00")
    model = graphcf.Popular().fit(graphcf.read(clean))
    model = graphcf.update(model, graphcf.read(junk, keep_crawlers=True))
    later = graphcf.read(rows(["C1001"], ["new"], "2024-12-31T00:00:00"))
    assert len(graphcf.update(model, later).data.events()) == len(clean) + 5001


def test_validation_does_not_learn_from_rows_whose_date_is_unknown(clean):
    strays = rows(
        "C1001", ["next week's hit", "P102"], ["1970-01-01T00:00:00", "2042-01-01T00:00:00"]
    )
    halves = []
    for log in clean, polars.concat([clean, strays]):
        job = graphcf.Popular()._job(graphcf.read(log), None, 0, open_device("cpu", 1))[1]
        halves.append([vars(half.pairs) for half in hold_out(job, False)[:2]])
    np.testing.assert_equal(*halves)
