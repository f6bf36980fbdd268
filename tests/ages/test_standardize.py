"""What holds for any input, whatever the fit makes of it."""

import doctest
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from benchmarks.ages import FEATURES, world
from streamproc.ages import standardize as module
from streamproc.ages.standardize import standardize
from streamproc.errors import InputError, SettingsError

pytestmark = pytest.mark.filterwarnings("error")

ages = st.integers(10, 50)
spans = st.none() | st.tuples(ages, ages).map(sorted) | st.tuples(ages, st.none())
counts = st.integers(0, 5) | st.integers(0, 10**4) | st.integers(0, 10**13)
rows = st.lists(st.tuples(spans, counts, counts, st.floats(-1e6, 1e6)), min_size=1, max_size=12)


def spell(span):
    return span and (f"{span[0]}+" if span[1] is None else f"{span[0]}-{span[1]}")


def touched(span):
    """Among the bands 15-19, 20-29 and 35-44."""
    if span is None:
        return {"unknown"}
    band_of = {
        a: f"{low}-{high}" for low, high in ((15, 19), (20, 29), (35, 44)) for a in range(low, high + 1)
    }
    return {band_of.get(age, "outside") for age in range(span[0], (span[1] or max(span[0], 44)) + 1)}


def split(ranges, amounts, **options):
    return dict(standardize({"age": ranges, "n": amounts}, ["n"], **options).table.select("band", "n").rows())


@settings(max_examples=120)
@given(rows, st.sampled_from([{}, {"method": "ml"}, {"exposure": None}, {"sizes": "reach"}]))
def test_totals_are_kept_and_each_ad_stays_in_the_bands_that_it_touches(rows, options):
    features = ["impressions", "clicks", "profit"]
    ads = pl.DataFrame([(spell(span), *rest) for span, *rest in rows], ["age", *features], orient="row")
    result = standardize(ads.with_row_index("ad"), features, bands="15-19,20-29,35-44", **options)
    table, own = result.table, pl.concat(result.per_ad())

    for name in FEATURES:
        assert sum(table[name]) == sum(table[name].reverse()) == ads[name].sum()
    for name in features:
        close = {"rel": 1e-9, "abs": 1e-9 * ads[name].abs().sum()}
        assert ((table[f"{name}_lower"] <= table[name]) & (table[name] <= table[f"{name}_upper"])).all()
        by_band = Counter(dict(own.group_by("band").agg(pl.col(name).sum()).rows()))
        assert table[name].to_list() == pytest.approx([by_band[band] for band in table["band"]], **close)
        by_ad = own.group_by("ad", maintain_order=True).agg(pl.col(name).sum())[name]
        assert by_ad.to_list() == pytest.approx(ads[name].to_list())
    for number, (span, impressions, *_) in enumerate(rows):
        mine = own.filter(ad=number)
        assert set(mine["band"]) == touched(span)
        assert len(mine) > 1 or mine["impressions"][0] == impressions


def test_unknown_ages_and_ages_outside_every_band_get_rows_of_their_own():
    found = split(
        ["20-22", "Unknown", None, "50-60", "45+", "12-"], [1, 2, 4, 8, 16, 32], bands="18-24,25-34"
    )
    assert found == {"18-24": 1, "25-34": 0, "outside": 56, "unknown": 6}
    assert split([None], [3], bands="18+") == {"18+": 0, "unknown": 3}


@pytest.mark.parametrize(
    ("span", "options", "years"),
    [
        ("18+", {"bands": "18-24,25-34"}, [7, 10]),
        ("18+", {"bands": "18-24,25-34", "max_age": 90}, [7, 10]),
        ("18+", {"bands": "18-64,65+"}, [47, 11]),
        ("18 - 65+", {"bands": "18-64,65+", "max_age": 90}, [47, 26]),
        ("60-80", {"bands": "18-64,65+", "max_age": 70}, [5, 16]),
        ("20-", {"bands": "15-17,18-24"}, [3, 3]),
        ("20-", {"bands": "17-,18-24"}, [5, 3]),
        ("16-26", {"bands": "18-24"}, [7, 4]),
    ],
)
def test_a_lone_range_is_spread_evenly_over_the_years_that_it_is_taken_to_have(span, options, years):
    assert list(split([span], [sum(years)], **options).values()) == pytest.approx(years)


def test_parts_add_up_exactly_beside_a_larger_count_of_unknown_age():
    for unknown in range(100, 140):
        assert sum(reversed(split([None, "13-32"], [unknown, 3]).values())) == unknown + 3


def test_one_range_for_all_ads_is_said_to_tell_nothing():
    result = standardize({"age": ["18+"] * 9_000, "impressions": [1_000] * 9_000}, ["impressions"])
    adults = result.table[1:]
    assert (adults["impressions_upper"] > 3 * adults["impressions_lower"]).all()
    assert "All ads have the same range" in result.notes[1]
    assert "24|25, 34|35, 44|45, 54|55, 64|65" in result.notes[2]


def test_ads_inside_bands_are_exact_with_no_interval():
    ads = {"age": ["18-20", "21-24", "65+"], "Impressions": [100, 300, 0], "clicks": [1, None, 2]}
    table = standardize(ads, ["clicks"], bands="18-24,65+").table
    assert table.rows() == [
        ("18-24", 400, 400, 400, 1, 1, 1, 0.0025, 0.0025, 0.0025),
        ("65+", 0, 0, 0, 2, 2, 2, None, None, None),
    ]


def test_an_audience_in_ranges_leaves_doubt_only_inside_them():
    ads, audience = {"age": ["18-34"], "n": [4e8]}, {"18-24": 3, "25-34": 1}
    same = standardize(ads, ["n"], bands="18-24,25-34", audience=audience).table
    assert same["n_lower"].to_list() == pytest.approx([3e8, 1e8], rel=1e-3)
    finer = standardize(ads, ["n"], bands="18-24,25-29,30-34", audience=audience).table
    assert finer["n_lower"][1] < 0.9 * finer["n"][1]


def test_ages_that_the_audience_leaves_out_get_nothing_and_are_named():
    result = standardize({"age": ["16-24", "13-17"], "n": [90, 5]}, ["n"], audience={"18+": 1})
    assert result.table["n"].to_list()[:2] == pytest.approx([5, 90])
    assert "leaves out ages 13-17" in result.notes[0]


def test_groups_are_fitted_as_if_each_were_alone():
    parts = {"de": world(1, 500).ads, "fr": world(2, 500, power=0).ads, None: world(3, 5).ads}
    ads = pl.concat(part.with_columns(country=pl.lit(key, pl.String)) for key, part in parts.items())
    result = standardize(ads.sample(fraction=1, shuffle=True, seed=0), FEATURES, by=["country"])
    own = pl.concat(result.per_ad())
    for key, part in parts.items():
        mine, alone = pl.col("country").eq_missing(key), standardize(part, FEATURES).table
        assert_frame_equal(result.table.filter(mine).drop("country"), alone, rel_tol=1e-3)
        summed = own.filter(mine).group_by("band").agg(pl.col("clicks").sum()).sort("band")
        assert_frame_equal(summed, alone.select("band", "clicks").filter(pl.col("clicks") > 0))


def test_an_amount_splits_alike_in_any_unit_and_moves_no_other_feature():
    ads = world(4, 3_000).ads
    cost = ads["impressions"] * np.random.default_rng(0).lognormal(-9, 0.3, len(ads))
    one, other = (standardize(ads.with_columns(cost=cost * k), [*FEATURES, "cost"]).table for k in (1, 0.01))
    assert (other["cost"] * 100).to_list() == pytest.approx(one["cost"].to_list())
    alone = standardize(ads, FEATURES).table
    assert_frame_equal(one.select(alone.columns), alone)


@pytest.mark.parametrize(
    ("change", "options", "error", "words"),
    [
        ({"age": ["18+", "40-25"]}, {}, InputError, "row 1: cannot read the age range '40-25'"),
        ({"impressions": [1, -1]}, {}, InputError, "row 1: 'impressions' is -1"),
        ({"clicks": [1, np.inf]}, {}, InputError, "row 1: 'clicks' is inf"),
        ({"clicks": ["1", "2"]}, {}, InputError, "not numbers"),
        ({}, {"by": ["country"]}, InputError, "no column 'country'"),
        ({"band": [1, 2]}, {"by": ["band"]}, SettingsError, "two columns called 'band'"),
        ({}, {"max_age": 60}, SettingsError, "--max-age 60"),
        ({}, {"method": "best"}, SettingsError, "smooth, ml"),
        ({}, {"audience": {"18-30": 1, "25+": 1}}, InputError, "overlapping ranges at age 25"),
        ({}, {"audience": {"18-30": 0}}, InputError, "nobody"),
    ],
)
def test_bad_input_is_named(change, options, error, words):
    ads = {"age": ["18+", "20-30"], "impressions": [5, 6], "clicks": [1, 0]} | change
    with pytest.raises(error, match=words):
        standardize(ads, FEATURES, **options).table.rows()


def test_the_example_runs():
    assert doctest.testmod(module) == (0, 4)
