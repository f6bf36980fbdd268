import numpy as np
import pytest
from scipy.stats import nbinom

from streamproc.estimate import filters
from tests.estimate.fleets import FIRST, draw, loss, make, run

HOURS = np.arange(672)[:, None]
WIDE = np.ones(100)


def bank(impressions, events, **options):
    return run(impressions, events, estimator="bank", **options)


def mixture_means(impressions, events):
    """The filters' four steps for one ad, with scipy's exact probabilities."""
    _, drift, noise, enter, leave = map(np.array, zip(*filters.FILTERS, strict=True))
    enter = enter / enter.sum()
    w, m, v, usual = enter, np.full_like(enter, 0.025), np.full_like(enter, 4.0), 0
    for hour, (n, e) in enumerate(zip(impressions, events, strict=True)):
        flow = np.diag(w * (1 - leave)) + np.outer(enter, w * leave)
        w = flow.sum(axis=1)
        m, square = flow @ m / w, flow @ (m * m * (1 + v)) / w
        v = np.minimum(square / m**2 - 1 + drift * (hour > 0), 4)
        m[-1] = max(m[-1], usual / 2)
        mu = n * m
        w = w * nbinom.pmf(e, 1 / (v + noise), 1 / (1 + mu * (v + noise)))
        w, trust = w / w.sum(), 1
        for _ in range(2):
            trust = 1 / (1 + noise * mu * (1 + v * trust * e) / (1 + v * trust * mu))
        m, v = m * (1 + v * trust * e) / (1 + v * trust * mu), v / (1 + v * trust * e)
        usual += (0.2 if hour else 1) * (w @ m - usual)
        yield w @ m


@pytest.mark.parametrize("volume", [30, 1_000, 100_000])
def test_filters_equal_a_plain_loop(volume):
    n = np.random.default_rng(0).integers(volume // 2, volume, (300, 1))
    e = draw(n, np.where(HOURS[:300] < 150, 0.01, 0.03))
    found = bank(n, e, hour_of_day=False, spike_factor=1e9, prior_impressions=10)
    assert found.rate[:, 0] == pytest.approx(list(mixture_means(n[:, 0], e[:, 0])), rel=3e-3)


@pytest.mark.parametrize(
    ("truth", "at_most"),
    [
        (np.ones((672, 1)), 0.35),
        (np.where(HOURS < 336, 1.0, 3.0), 0.55),
        (0.4 + 0.6 * np.exp(-HOURS / 100), 0.7),
        (np.exp(0.3 * np.sin(HOURS * 2 * np.pi / 24)), 0.3),
    ],
    ids=["steady", "step", "fatigue", "cycle"],
)
def test_bank_beats_the_paper_and_its_interval_holds(truth, at_most):
    truth = truth * WIDE * 1e-3
    n = np.geomspace(3e3, 1e5, 100)
    e = draw(n, truth)
    found = bank(n, e)
    assert loss(truth * n, found.rate * n) < at_most * loss(truth * n, run(n, e).rate * n)
    assert np.mean((found.lower[:-1] <= truth[1:]) & (truth[1:] <= found.upper[:-1])) > 0.85


@pytest.mark.parametrize("events_an_hour", [3, 30, 3_000])
def test_a_lone_tenfold_spike_is_published_as_threefold_and_then_dropped(events_an_hour):
    truth = np.where(HOURS[:310] == 300, 10, 1) * WIDE * 1e-3
    n = events_an_hour * 1_000
    rate = bank(n, draw(n, truth)).rate.mean(axis=1) / 1e-3
    assert 2.7 < rate[300] < 3.1
    assert rate[303] < 1.2


def test_a_true_tenfold_step_stands_in_full_one_bucket_later():
    truth = np.where(HOURS[:310] >= 300, 10, 1) * WIDE * 1e-3
    assert bank(3e4, draw(3e4, truth)).rate[301].mean() == pytest.approx(0.01, rel=0.03)


def test_one_bucket_with_no_events_neither_zeroes_the_rate_nor_lingers():
    rate = bank(1e5, np.where(HOURS[:110] == 100, 0, 1_000)).rate[:, 0]
    assert rate[100] > 0.0005
    assert rate[101] == pytest.approx(0.01, rel=0.03)


def test_events_that_trail_their_impressions_give_no_wild_rate():
    n, e = np.full((110, 1), 10_000), np.full((110, 1), 100)
    n[100:106, 0], e[100:106, 0] = [20, 3, 0, 0, 0, 50], [40, 25, 15, 10, 5, 3]
    assert bank(n, e).rate[100:] == pytest.approx(0.01, rel=0.3)


def test_events_that_arrive_while_an_ad_rests_still_count():
    serving = HOURS % 24 < 8
    rate = bank(serving * 3_000, np.full((672, 1), 10)).rate
    assert rate[-240:][serving[-240:]].mean() == pytest.approx(10 * 24 / (3_000 * 8), rel=0.05)


def test_the_hour_of_day_term_costs_little_where_there_is_no_cycle():
    truth = np.full((672, 100), 1e-3)
    e = draw(1e4, truth)
    assert loss(truth, bank(1e4, e).rate) < 1.05 * loss(truth, bank(1e4, e, hour_of_day=False).rate)


def test_short_buckets_are_not_left_in_doubt_by_a_cycle_that_they_cannot_see():
    e = np.full((200, 1), 1_000)
    on, off = (bank(1e5, e, bucket_seconds=1, hour_of_day=flag).upper[-1] for flag in (True, False))
    assert on == pytest.approx(off, rel=1e-3)


def test_daily_rows_give_the_same_rates_in_hourly_and_daily_buckets():
    e = draw(5_000, 0.01 * np.exp(-HOURS[:100] / 80))
    hourly = make(estimator="bank", prior_impressions=10)
    rates = [hourly.update(FIRST + 24 * day, [0], [5_000], e[day]).rate for day in range(100)]
    daily = bank(5_000, e, bucket_seconds=86_400, prior_impressions=10)
    assert np.array(rates) == pytest.approx(daily.rate, rel=1e-4)


def test_thin_ads_gain_from_their_campaign():
    random, campaign = np.random.default_rng(2), np.arange(400) // 10
    truth = np.ones((300, 1)) * 10 ** random.uniform(-5, -2, 40)[campaign] * random.lognormal(0, 0.4, 400)
    n = np.round(0.05 / truth)
    e = draw(n, truth)
    assert loss(truth * n, bank(n, e, campaign=campaign).rate * n) < 0.65 * loss(
        truth * n, bank(n, e).rate * n
    )


@pytest.mark.parametrize("campaign", [None, np.zeros(100)], ids=["alone", "pooled"])
def test_a_first_hour_with_no_events_leaves_no_bias_and_no_false_cycle(campaign):
    e = draw(4, np.full((168, 100), 0.005))
    e[0] = 0
    hourly = bank(4, e, campaign=campaign).rate[24:].mean(axis=1)
    assert hourly.mean() == pytest.approx(e.sum() / (4 * e.size), rel=0.08)
    assert (hourly.reshape(-1, 24).max(axis=1) < 1.3 * hourly.reshape(-1, 24).min(axis=1)).all()


@pytest.mark.parametrize("campaign", [None, np.zeros(10)], ids=["alone", "pooled"])
def test_events_that_start_after_many_impressions_without_any_are_not_overshot(campaign):
    n, e = np.where(HOURS[:60] < 3, 1e6, 1e3), np.where(HOURS[:60] < 3, 0, 10) * np.ones(10)
    rate = bank(n, e, campaign=campaign).rate
    assert rate.max() < 0.02
    assert rate[-1] == pytest.approx(0.01, rel=0.2)


def test_an_ad_unlike_its_campaign_keeps_its_own_rate():
    truth = np.ones((100, 1)) * np.array([0.05] * 9 + [1e-4])
    e = np.diff(np.floor(np.cumsum(1_000 * truth, axis=0)), axis=0, prepend=0)
    pooled, alone = bank(1_000, e, campaign=np.zeros(10)).rate, bank(1_000, e).rate
    assert pooled[20:, -1] == pytest.approx(alone[20:, -1], rel=0.01)


def test_an_ad_alone_in_its_campaign_is_not_pooled():
    e = draw(100, np.full((100, 3), 0.01))
    assert bank(100, e, campaign=np.arange(3)).rate == pytest.approx(bank(100, e).rate, rel=1e-6)
