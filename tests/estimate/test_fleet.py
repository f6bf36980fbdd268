import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.special import gammaincinv

from streamproc.estimate.fleet import ESTIMATORS
from streamproc.estimate.interval import bound
from streamproc.estimate.sums import group_sums
from streamproc.settings.estimator import EstimatorName, EstimatorSettings
from tests import oracle_rates
from tests.estimate.fleets import FIRST, draw, make, run

every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)
quick = settings(max_examples=60, deadline=None, derandomize=True)


def histories(largest):
    count = st.one_of(st.integers(0, 3), st.integers(0, 2_000), st.integers(0, largest))
    bucket = st.one_of(st.integers(0, 12), st.integers(0, 20_000)).map(FIRST.__add__)
    return st.dictionaries(
        st.tuples(st.integers(0, 5), bucket), st.tuples(count, count), min_size=1, max_size=60
    )


def estimates(fleet, counts, *, pooled=False):
    results = {}
    for bucket in sorted({bucket for _, bucket in counts}):
        keys = [key for key in counts if key[1] == bucket]
        rows = np.array([ad for ad, _ in keys])
        n, e = zip(*(counts[key] for key in keys), strict=True)
        found = fleet.update(bucket, rows, n, e, shard=rows % 2, campaign=rows % 2 if pooled else None)
        results |= {key: [column[i] for column in found if column is not None] for i, key in enumerate(keys)}
    return results


@quick
@given(
    histories(10**7),
    st.sampled_from(
        [
            {},
            {"event_share": 0.25, "expiry_buckets": 3},
            {"sigma_ref": 0.3, "forgetting_min": 0.1, "forgetting_max": 0.9, "volume_forgetting": 0.5},
            {"prior_events": 2, "prior_impressions": 5_000},
            {"prior_events": 1},
        ]
    ),
)
def test_adaptive_equals_the_plain_loop(counts, parameters):
    found = estimates(make(shards=2, **parameters), counts)
    for key, (rate, lower, upper, lam) in oracle_rates.rates(counts, lambda ad: ad % 2, **parameters).items():
        assert found[key][::3] == pytest.approx([rate, lam], rel=oracle_rates.RATE_TOLERANCE, abs=0)
        assert found[key][1:3] == pytest.approx([lower, upper], rel=oracle_rates.INTERVAL_TOLERANCE, abs=0)


@quick
@given(histories(10**7))
def test_static_is_the_loop_with_one_forgetting_factor(counts):
    found = estimates(make(shards=2, estimator="static", forgetting=0.5), counts)
    expected = oracle_rates.rates(counts, lambda ad: ad % 2, forgetting_min=0.5, forgetting_max=0.5)
    for key, row in expected.items():
        assert found[key] == pytest.approx(row, rel=oracle_rates.INTERVAL_TOLERANCE, abs=0)


def test_as_printed_is_the_papers_equations_alone():
    n = np.random.default_rng(0).integers(1, 50_000, (200, 1))
    e = draw(n, 1e-3)
    start = {"volume_prior_impressions": 7e3, "volume_prior_buckets": 2}
    found = run(n, e, as_printed=True, prior_events=1, prior_impressions=1e5, **start)
    alpha, beta, alpha_i, beta_i = 1, 1e5, 7e3, 2
    for hour in range(200):
        alpha_i, beta_i = 0.99 * alpha_i + n[hour, 0], 0.99 * beta_i + 1
        lam = min(max(1 - 2 * 0.14**2 * alpha_i / beta_i * alpha / beta, 0), 1)
        alpha, beta = lam * alpha + e[hour, 0], lam * beta + n[hour, 0]
        assert (found.rate[hour, 0], found.forgetting[hour, 0]) == pytest.approx((alpha / beta, lam))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"as_printed": True},
        {"as_printed": True, "prior_events": 0},
        {"estimator": "static", "forgetting": 0, "prior_events": 0},
        {"estimator": "bank"},
        {"estimator": "bank", "event_share": 1e-6, "spike_factor": 1},
        {"estimator": "bank", "prior_events": 1e-6, "prior_impressions": 1e15},
        {"estimator": "bank", "prior_events": 1e15},
    ],
    ids=str,
)
@quick
@given(histories(2**63 - 1), st.booleans())
def test_any_counts_give_finite_ordered_numbers(parameters, counts, pooled):
    fleet = make(shards=2, **parameters)
    for rate, lower, upper, *forgetting in estimates(fleet, counts, pooled=pooled).values():
        assert 0 <= lower <= rate <= upper <= 1
        assert rate > 0 or fleet.settings.as_printed or not fleet.settings.prior_events
        assert all(0 <= factor <= 1 for factor in forgetting)
    assert all(np.isfinite(fleet.ads[name]).all() for name in fleet.ads.dtype.names)


@every_estimator
def test_order_and_numbering_change_no_bit(estimator):
    random, ads = np.random.default_rng(1), 4_500
    plain, shuffled = (make(estimator=estimator, shards=3, event_share=0.3) for _ in range(2))
    number, campaign = random.permutation(2 * ads)[:ads], np.arange(ads) // 7
    for bucket in range(FIRST, FIRST + 12):
        rows = np.flatnonzero(random.random(ads) < 0.95)
        n = random.integers(0, 10 ** random.integers(1, 7, len(rows)))
        e, own, order = random.poisson(n * 0.01 + 0.1), campaign[rows], random.permutation(len(rows))
        first = plain.update(bucket, rows, n, e, shard=own % 3, campaign=own)
        renamed = {"shard": (own[order] + 1) % 3, "campaign": 10**12 - own[order]}
        second = shuffled.update(bucket, number[rows][order], n[order], e[order], **renamed)
        assert np.array_equal(np.array(first[:3])[:, order], second[:3])


@every_estimator
def test_a_shard_alone_equals_its_part_of_the_whole(estimator):
    e, rows = draw(500, np.full((30, 8), 0.01)), np.arange(8)
    whole = make(estimator=estimator, shards=2)
    together = [whole.update(FIRST + t, rows, [500] * 8, e[t], shard=rows % 2).rate[1::2] for t in range(30)]
    assert np.array_equal(together, run(500, e[:, 1::2], estimator=estimator).rate)


@every_estimator
def test_restored_state_continues_bit_for_bit(estimator):
    e = draw(500, np.full((60, 4), 0.01))
    before, after = make(estimator=estimator), make(estimator=estimator)
    run(500, e[:30], fleet=before)
    after.ads = np.frombuffer(before.ads.tobytes(), after.ads.dtype)
    after.pooled = np.frombuffer(before.pooled.tobytes())
    resumed = run(500, e[30:], fleet=after, first=FIRST + 30)
    assert np.array_equal(resumed[:3], np.array(run(500, e, estimator=estimator)[:3])[:, 30:])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, {"sigma_ref": 0.3, "prior_events": 1}),
        ({}, {"as_printed": True}),
        ({"as_printed": True}, {}),
        ({"estimator": "static"}, {}),
        ({"estimator": "bank"}, {"estimator": "bank", "hour_of_day": False, "prior_events": 1}),
        ({"estimator": "bank", "hour_of_day": False}, {"estimator": "bank"}),
    ],
    ids=str,
)
def test_changed_parameters_keep_what_was_learned(old, new):
    before, after = make(**old), make(**new)
    run(1_000, np.full((50, 1), 10), fleet=before)
    after.ads, after.pooled = before.ads, before.pooled
    assert after.update(FIRST + 50, [0], [1], [0]).rate == pytest.approx(0.01, rel=0.05)


def test_another_estimators_state_is_refused():
    with pytest.raises(ValueError, match="not the state of the bank"):
        make(estimator="bank").ads = make().ads


@every_estimator
def test_a_row_with_no_impressions_repeats_the_estimate_and_moves_nothing(estimator):
    held, silent = make(estimator=estimator), make(estimator=estimator)
    for fleet in (held, silent):
        first = fleet.update(FIRST, [0, 1], [900, 900], [3, 9], campaign=[0, 0])
    standing = held.update(FIRST + 1, [0, 1], [0, 5_000], [0, 700], campaign=[0, 0])
    silent.update(FIRST + 1, [1], [5_000], [700], campaign=[0])
    assert np.array_equal(np.array(standing[:3])[:, 0], np.array(first[:3])[:, 0])
    later = [fleet.update(FIRST + 2, [0, 1], [90, 90], [1, 1], campaign=[0, 0]) for fleet in (held, silent)]
    assert np.array_equal(later[0][:3], later[1][:3])


def test_events_with_no_impressions_wait_for_the_next_bucket_with_some():
    apart = run(np.array([[1_000], [0], [0], [1_000]]), np.array([[10], [2], [3], [10]]))
    together = run(np.array([[1_000], [0], [0], [1_000]]), np.array([[10], [0], [0], [15]]))
    assert np.array_equal(apart, together)


@every_estimator
def test_an_ad_restarts_only_after_the_expiry(estimator):
    fleet = make(estimator=estimator, expiry_buckets=5, prior_impressions=10)
    fleet.update(FIRST, [0, 1], [1_000, 1_000], [500, 500])
    assert fleet.update(FIRST + 5, [0], [1], [0]).rate > 0.4
    expired, new = fleet.update(FIRST + 6, [1, 2], [1, 1], [0, 0]).rate
    assert expired == new


@every_estimator
def test_sampled_events_give_the_same_rate_and_a_wider_interval(estimator):
    full, sampled = (run(1e5, np.full((200, 1), 1e3), estimator=estimator, event_share=s) for s in (1, 0.01))
    assert sampled.rate == pytest.approx(full.rate, rel=0.01)
    assert (sampled.upper - sampled.lower)[-1] > 4 * (full.upper - full.lower)[-1]


@every_estimator
def test_the_fallback_is_the_shards_own_rate(estimator):
    fleet = make(estimator=estimator, shards=3)
    fleet.update(FIRST, [0, 1], [10**6, 10**6], [100, 10_000], shard=[0, 1])
    assert [fleet.fallback(shard).rate[0] for shard in range(3)] == pytest.approx(
        [1e-4, 1e-2, 0.025], rel=0.01
    )


@every_estimator
def test_a_new_thin_ad_among_rare_events_starts_under_four_times_its_rate(estimator):
    random, ads = np.random.default_rng(3), 4_000
    rate, volume = 10 ** random.uniform(-6, -4, ads), 10 ** random.uniform(2, 6, ads)
    born, fleet, ratios = random.integers(0, 48, ads), make(estimator=estimator, shards=4), []
    for hour in range(48):
        rows = np.flatnonzero(born <= hour)
        n = random.poisson(volume[rows])
        found = fleet.update(FIRST + hour, rows, n, random.binomial(n, rate[rows]), shard=rows % 4)
        ratios.extend((found.rate / rate[rows])[(born[rows] == hour) & (volume[rows] < 1_000)])
    assert 1 < np.median(ratios) < 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"rows": [1, 1]}, "twice"),
        ({"rows": [1, -1]}, "negative"),
        ({"rows": [1, 0], "bucket": FIRST}, "in order"),
        ({"rows": [1]}, "equally long"),
        ({"impressions": [5, -1]}, "count"),
        ({"events": [0, math.nan]}, "count"),
        ({"shard": [0, 1]}, "shard"),
    ],
)
def test_a_bad_call_is_refused_and_changes_nothing(call, message):
    fleet = make()
    fleet.update(FIRST, [0, 3], [10, 10], [1, 1])
    before = fleet.ads.tobytes(), fleet.pooled.tobytes()
    with pytest.raises(ValueError, match=message):
        fleet.update(**{"bucket": FIRST + 1, "rows": [1, 2], "impressions": [5, 5], "events": [0, 0]} | call)
    assert (fleet.ads.tobytes(), fleet.pooled.tobytes()) == before


@every_estimator
def test_an_empty_bucket_is_legal(estimator):
    assert make(estimator=estimator).update(FIRST, [], [], [], campaign=[]).rate.shape == (0,)


@pytest.mark.parametrize(
    ("parameters", "option"),
    [
        ({"forgetting_max": 0.5}, "--forgetting-min"),
        ({"prior_impressions": 0.1}, "--prior-events"),
        ({"estimator": "bank", "as_printed": True}, "--as-printed"),
        ({"estimator": "bank", "prior_events": 0}, "--prior-events"),
    ],
)
def test_parameters_that_contradict_each_other_are_refused(parameters, option):
    with pytest.raises(ValidationError, match=option):
        EstimatorSettings(**parameters)


def test_every_estimator_can_be_chosen():
    assert set(EstimatorName.__args__) == set(ESTIMATORS)


def test_interval_matches_the_gamma_quantiles():
    shape = np.geomspace(0.25, 1e9, 5_000)
    mean, lower, upper = np.full_like(shape, 1e-3), np.empty_like(shape), 1 / shape
    bound(mean, lower, upper)
    assert lower == pytest.approx(gammaincinv(shape, 0.05) / shape * 1e-3, rel=1e-5, abs=0)
    assert upper == pytest.approx(gammaincinv(shape, 0.95) / shape * 1e-3, rel=1e-5, abs=0)


@quick
@given(st.lists(st.floats(0, 1e15), min_size=1))
def test_group_sums_are_accurate_and_ignore_order(terms):
    group = np.zeros(len(terms), np.int64)
    total = group_sums(group, np.array(terms), 1)[0]
    assert total == group_sums(group, np.sort(terms), 1)[0]
    assert total == pytest.approx(math.fsum(terms), rel=1e-15, abs=1e-15)
