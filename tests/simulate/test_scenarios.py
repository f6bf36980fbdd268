from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import islice

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.simulate import records, scenarios
from streamproc.simulate.scenarios import PAPER_HOURS, fleet, paper, step, table


def test_the_papers_scenario_has_its_volumes_and_rates():
    early, late = table(paper(), PAPER_HOURS).iter_slices(PAPER_HOURS // 2)
    assert (set(early["true_rate"]), set(late["true_rate"])) == ({1e-5}, {5e-4})
    assert (early["impressions"].mean(), late["impressions"].mean()) == pytest.approx((80_000, 40_000))
    assert (early["impressions"].min(), early["impressions"].max()) == (16_000, 144_000)


@pytest.mark.parametrize("scenario", [paper, fleet, step])
def test_events_scatter_around_the_true_rate_as_a_binomial_does(scenario):
    counts = table(scenario(60, seed=4), 400)
    n, p = counts["impressions"], counts["true_rate"]
    surprise, variance = counts["events"] - n * p, n * p * (1 - p)
    assert abs(surprise.sum()) < 4 * variance.sum() ** 0.5
    assert (surprise**2 / variance).filter(n * p > 0.2).mean() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("scenario", [paper, fleet, step])
def test_the_seed_alone_decides_the_counts(scenario):
    assert table(scenario(5, seed=1), 30).equals(table(scenario(5, seed=1), 30))
    assert not table(scenario(5, seed=1), 30).equals(table(scenario(5, seed=2), 30))


def test_only_the_first_ad_steps():
    rates = np.array([hour.true_rate for hour in islice(step(3, rate=0.01, every=2), 5)])
    assert rates[:, 0].tolist() == [0.01, 0.01, 0.04, 0.04, 0.01]
    assert (rates[:, 1:] == rates[0, 1:]).all()


def test_a_fleet_has_the_volume_asked_for_and_a_steady_quarter():
    counts = table(fleet(200, impressions=1e6), 48)
    assert counts["impressions"].sum() == pytest.approx(48e6, rel=0.001)
    distinct = counts.group_by("ad_id").agg(pl.col("true_rate").n_unique())["true_rate"]
    assert 50 <= (distinct == 1).sum() < 100


def test_rates_never_pass_one():
    counts = table(fleet(100, rate=1), 5)
    assert counts["true_rate"].max() == 1
    assert (counts["events"] <= counts["impressions"]).all()


@given(
    counts=st.lists(st.tuples(st.integers(0, 60), st.integers(0, 5)), min_size=1, max_size=6),
    seconds=st.sampled_from([1, 10, 3600]),
    part=st.integers(1, 100),
)
def test_records_add_up_to_their_counts_in_order_and_inside_their_bucket(counts, seconds, part):
    plain, events = np.array(counts).T
    start, bucket = datetime(2026, 3, 1, tzinfo=UTC), timedelta(seconds=seconds)
    hour = scenarios.Hour(plain + events, events, np.full(len(counts), 0.1))
    (frame,) = scenarios.frames(iter([hour]), start=start, bucket=bucket)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "PART_RECORDS", part)
        made = pl.concat(records.records(frame, bucket, np.random.default_rng(0)))
    for log, expected in zip(records.both_inputs(made), (plain + events, events), strict=True):
        assert Counter(log["ad_id"]) == {f"ad-{ad}": count for ad, count in enumerate(expected) if count}
    times = made["timestamp"].to_list()
    assert times == sorted(times)
    assert all(0 <= time / 1000 - start.timestamp() < seconds for time in times)
