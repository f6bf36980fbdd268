"""The claims of Karlsson's paper, as docs/estimators.md tabulates them. Some are false as printed."""

import numpy as np
import pytest

from examples.paper_figures import estimate, main, printed, scenario, steady
from streamproc.settings.estimator import EstimatorSettings

STEP = 336
BEFORE, AFTER = slice(STEP - 96, STEP), slice(-96, None)


def on_scenario(settings, rates=(1e-5, 5e-4)):
    """The estimates, their relative noise before and after the step, and the hours to 90% of it."""
    counts = scenario(1_000, seed=1, rates=rates)
    found = estimate(settings, counts.impressions, counts.events)
    noise = (found.rate / counts.true_rate).std(axis=1)
    risen = found.rate[STEP:].mean(axis=1) >= rates[0] + 0.9 * (rates[1] - rates[0])
    return found, noise[BEFORE].mean(), noise[AFTER].mean(), risen.argmax() + 1


@pytest.mark.parametrize(("lam", "shortfall"), [(0.925, 1.02), (0.5, 1.155)])
def test_figure_2s_formula_is_low_by_a_known_factor(lam, shortfall):
    noise = steady(printed(estimator="static", forgetting=lam), 1, 600, 1_000).std()
    assert noise == pytest.approx(np.sqrt((1 - lam) / (1 + lam)), rel=0.02)
    assert noise / np.sqrt((1 - lam) / 2) == pytest.approx(shortfall, rel=0.01)


@pytest.mark.parametrize(("events", "hours"), [(0.03, 10_000), (0.3, 2_000), (3, 600)])
def test_steady_noise_is_sigma_ref(events, hours):
    assert steady(printed(), events, hours).std() == pytest.approx(0.14, abs=0.01)


@pytest.mark.parametrize("sigma_ref", [0.08, 0.2])
def test_so_it_is_for_other_targets(sigma_ref):
    assert steady(printed(sigma_ref=sigma_ref), 0.3, 4_000).std() == pytest.approx(sigma_ref, rel=0.05)


@pytest.mark.parametrize(("events", "noise"), [(10, 0.157), (25, 0.19), (100, 0.1)])
def test_busy_ads_miss_sigma_ref(events, noise):
    assert steady(printed(), events, 400).std() == pytest.approx(noise, rel=0.05)


@pytest.mark.parametrize(("events", "hours"), [(0.1, 6_000), (1, 2_000), (3, 1_000)])
def test_the_adaptive_estimate_is_one_percent_low_unless_a_vague_prior_lifts_it(events, hours):
    assert steady(printed(), events, hours, 600).mean() == pytest.approx(0.99, abs=0.005)
    assert steady(EstimatorSettings(), events, hours, 600).mean() == pytest.approx(0.99, abs=0.005)
    vague = EstimatorSettings(prior_impressions=10)
    assert steady(vague, events, hours, 600).mean() == pytest.approx(1, abs=0.006)


@pytest.mark.parametrize(("lam", "noise", "hours"), [(0.925, 0.218, 33), (0.975, 0.125, 111)])
def test_figure_1_one_factor_is_noisy_and_the_other_slow(lam, noise, hours):
    _, before, _, rise = on_scenario(printed(estimator="static", forgetting=lam))
    assert before == pytest.approx(noise, rel=0.05)
    assert rise == pytest.approx(hours, abs=3)


def test_figure_4s_prose_does_not_follow_from_its_equations():
    found, before, after, _ = on_scenario(printed())
    assert found.forgetting[BEFORE].mean() == pytest.approx(0.969, abs=0.002)
    assert found.forgetting[AFTER].mean() == pytest.approx(0.22, abs=0.02)
    assert (before, after) == pytest.approx((0.140, 0.229), rel=0.05)


def test_other_rates_would_give_figure_4s_prose():
    forgetting = on_scenario(printed(), rates=(2.4e-5, 1.6e-5))[0].forgetting
    assert (forgetting[BEFORE].mean(), forgetting[AFTER].mean()) == pytest.approx((0.925, 0.975), abs=0.003)


@pytest.mark.parametrize(
    ("sigma_ref", "noise", "hours"), [(0.08, 0.083, 49), (0.14, 0.14, 12), (0.2, 0.202, 6)]
)
def test_figure_5_a_larger_target_is_faster_and_noisier(sigma_ref, noise, hours):
    _, before, _, rise = on_scenario(printed(sigma_ref=sigma_ref))
    assert before == pytest.approx(noise, rel=0.05)
    assert rise == pytest.approx(hours, abs=3)


def test_figure_5s_hundred_hours_need_a_smaller_step():
    assert on_scenario(printed(sigma_ref=0.08), rates=(1e-5, 5e-5))[3] == pytest.approx(179, abs=10)


def test_our_defaults_are_calmer_after_the_step_and_slower_to_reach_it():
    _, before, after, rise = on_scenario(EstimatorSettings())
    assert (before, after) == pytest.approx((0.141, 0.075), rel=0.05)
    assert rise == pytest.approx(26, abs=3)


@pytest.mark.parametrize(("events", "noise"), [(0.1, 0.142), (1, 0.141), (10, 0.105), (100, 0.034)])
def test_steady_noise_with_our_defaults(events, noise):
    assert steady(EstimatorSettings(), events, 3_000).std() == pytest.approx(noise, rel=0.05)


def test_one_command_draws_the_four_figures(tmp_path):
    main([str(tmp_path)])
    images = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert set(images) == {f"figure-{number}.png" for number in (1, 2, 4, 5)}
    assert all(image.startswith(b"\x89PNG") and len(image) > 50_000 for image in images.values())
