"""The fit against worlds whose counts by age are known, and against slow and obvious versions of itself."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize

from benchmarks.ages import AGES, FEATURES, hidden_deaths, misplaced, score, world
from streamproc.ages import evidence
from streamproc.ages.models import AUDIENCE_SCALE, Leeway, Rates, Sizes, basis
from streamproc.ages.plain import maximum_likelihood
from streamproc.ages.standardize import standardize


def leader(ads, **options):
    return standardize(ads, FEATURES, **options).groups[0].features["impressions"]


def random_covers(rng, ranges, ages):
    ends = np.sort(rng.integers(0, ages, (ranges, 2)), axis=1)
    return ((ends[:, :1] <= np.arange(ages)) & (np.arange(ages) <= ends[:, 1:])).astype(float)


@pytest.mark.parametrize(
    ("shape", "most"),
    [
        ({"ads": 50_000, "spread": 0, "appeal": 0}, 0.003),
        ({"ads": 50_000, "round_share": 0.85}, 0.02),
        ({"ads": 2_000}, 0.028),
        ({"ads": 50_000, "power": 0}, 0.025),
        ({"ads": 5_000, "power": 0, "round_share": 0.85}, 0.09),
        ({"ads": 20_000, "power": 0.6, "round_share": 0.85}, 0.04),
        ({"ads": 20_000, "spread": 2.5, "round_share": 0.85}, 0.05),
        ({"ads": 20_000, "size": 10, "round_share": 0.85}, 0.06),
    ],
    ids=["alike", "round", "few", "budgets", "few budgets", "half and half", "huge spread", "tiny counts"],
)
def test_little_is_misplaced_and_less_than_by_an_even_split(shape, most):
    error, even, _ = np.mean([score(world(seed, **shape)) for seed in range(3)], axis=0)
    assert error < min(most, 0.7 * even)


def test_intervals_hold_the_truth_about_nine_times_in_ten():
    shapes = [{"power": power, "round_share": share} for power in (0, 1) for share in (0, 0.85)]
    covered = [score(world(seed, 3_000, **shapes[seed % 4]))[2] for seed in range(32)]
    assert 0.85 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize(("power", "source"), [(1, "sizes"), (0.6, "sizes"), (0, "rates")])
def test_the_power_of_reach_is_found_and_chooses_the_source(power, source):
    found = leader(world(5, 20_000, power=power).ads)
    assert found.source == source
    assert found.power[0] == pytest.approx(power, abs=0.06)


def test_the_user_can_overrule_what_sizes_are_taken_for():
    assert leader(world(5, 2_000).ads, sizes="budget").source == "rates"
    assert leader(world(5, 2_000, power=0).ads, sizes="reach").source == "sizes"


def test_a_known_audience_settles_what_budgets_hide():
    case = world(6, 5_000, power=0, round_share=0.85)
    result = standardize(case.ads, FEATURES, audience=dict(zip(AGES, case.audience, strict=True)))
    assert misplaced(result.table["impressions"], case.truth["impressions"]) < 0.001
    assert any("the given audience shapes" in note for note in result.notes)


def test_budgets_with_no_rates_give_an_even_split_wide_intervals_and_a_warning():
    case = world(7, 5_000, power=0, round_share=0.85)
    result = standardize(case.ads, ["impressions"])
    table, truth = result.table, case.truth["impressions"]
    assert misplaced(table["impressions"], case.even["impressions"]) < 0.001
    assert (table["impressions_upper"] / table["impressions_lower"]).median() > 2
    assert ((table["impressions_lower"] <= truth) & (table["impressions_upper"] >= truth)).mean() > 0.8
    assert "no usable information" in " ".join(result.notes)
    assert "intervals are wide" in " ".join(result.notes)


def test_what_the_ads_of_a_range_share_is_not_taken_for_age():
    """Ads with one range often come from one campaign, so a thousand of them are not a thousand witnesses."""
    covered = []
    for seed in range(6):
        case = world(seed, 20_000, round_share=0.85)
        spelling = case.ads["age"].rank("dense").to_numpy()
        boost = np.random.default_rng(seed).lognormal(0, 0.5, 2_000)[spelling]
        result = standardize(case.ads.with_columns(pl.col("impressions") * boost), ["impressions"])
        shares, covers = result.groups[0].features["impressions"].shares, result.plan.covers
        masses = covers * case.audience @ result.plan.grid.bands[:-1].T
        totals = np.bincount(result.codes, result.ads["impressions"])
        truth = totals @ (masses / masses.sum(1, keepdims=True))
        assert misplaced(totals @ shares[:, :-1], truth) < 0.08
        covered.append(
            (result.table["impressions_lower"] <= truth) & (result.table["impressions_upper"] >= truth)
        )
    assert np.mean(covered) > 0.75


def test_a_breakdown_is_regrouped_along_its_own_slope():
    people = np.rint(1e5 * np.exp(-AGES / 15))
    starts = np.array([13, 20, 30, 40, 50, 60])
    ads = {
        "age": ["13-19", "20-29", "30-39", "40-49", "50-59", "60+"],
        "people": np.add.reduceat(people, starts - 13),
    }
    truth = np.add.reduceat(people, np.array([13, 18, 25, 35, 45, 55, 65]) - 13)
    assert misplaced(standardize(ads, ["people"]).table["people"], truth) < 0.01


def test_ranges_that_do_not_overlap_cannot_rule_budgets_out():
    ads = {"age": ["13-19", "20-29", "30-39", "40-49", "50-59", "60+"] * 300, "n": [10_000] * 1_800}
    doubted, trusted = (
        standardize(ads, ["n"], sizes=rule).groups[0].features["n"] for rule in ("auto", "reach")
    )
    assert doubted.by_band.value == pytest.approx(trusted.by_band.value)
    assert doubted.doubt > 1.5 * trusted.doubt


@pytest.mark.parametrize("seed", range(3))
def test_the_plain_fit_agrees_with_scipy_on_the_unreduced_likelihood(seed):
    rng = np.random.default_rng(seed)
    covers = random_covers(rng, 400, 12)
    counts = rng.poisson(covers @ (rng.uniform(1, 9, 12) * (np.arange(12) != 4)))

    def loss(intensity):
        means = covers @ intensity
        return np.sum(means - counts * np.log(means)), (1 - counts / means) @ covers

    best = optimize.minimize(
        loss, np.full(12, 3.0), jac=True, bounds=[(1e-10, None)] * 12, options={"ftol": 1e-15, "gtol": 1e-9}
    ).x
    distinct, codes = np.unique(covers, axis=0, return_inverse=True)
    found = maximum_likelihood(distinct, np.bincount(codes), np.bincount(codes, counts))
    assert found == pytest.approx(best, abs=1e-4)

    ads = {"age": [f"{20 + row.argmax()}-{31 - row[::-1].argmax()}" for row in covers], "n": counts}
    table = standardize(ads, ["n"], bands="20-22,23-27,28-31", method="ml").table
    by_age = counts / (covers @ best) @ covers * best
    assert table["n"].to_numpy() == pytest.approx(np.add.reduceat(by_age, [0, 3, 8]), rel=1e-5)


@pytest.mark.parametrize("kind", ["sizes", "rates", "rates and audience"])
def test_each_jacobian_is_the_derivative_of_its_model(kind):
    rng = np.random.default_rng(0)
    covers, audience = random_covers(rng, 20, 9), rng.normal(size=9)
    leeway = Leeway(basis(9) / 2, AUDIENCE_SCALE) if "audience" in kind else None
    model = Sizes(covers, audience, 0.5, 1.0) if kind == "sizes" else Rates(covers, audience, leeway)
    beta = rng.normal(size=model.fixed + 9 * len(model.scales))
    assert model.jacobian(beta) == pytest.approx(optimize.approx_fprime(beta, model.predict), abs=1e-5)


@pytest.mark.parametrize("phi", [0, 0.5])
def test_the_variance_claimed_for_a_range_s_rate_is_the_variance_seen(phi):
    rng = np.random.default_rng(1)
    codes, exposure = rng.integers(0, 1_000, 100_000), rng.lognormal(6, 1.2, 100_000)
    appeal = rng.gamma(1 / phi, phi, len(codes)) if phi else 1
    rates = evidence.of_rates(codes, rng.poisson(0.01 * exposure * appeal).astype(float), exposure)
    residuals, variances = rates.residuals(np.full(1_000, np.log(0.01)), 0)
    assert np.mean(residuals**2 / variances) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("exposure", [None, "population"])
@pytest.mark.parametrize("one_year", [True, False])
def test_real_deaths_are_misplaced_under_a_fifth_as_often_as_by_an_even_split(
    shared_data, one_year, exposure
):
    path = shared_data / "ages" / "england_wales_male_deaths_by_age.csv"
    error, even = hidden_deaths(path, 0, 2_000, one_year=one_year, exposure=exposure)
    assert error < even / 5
