"""Accuracy of `standardize`, on ads whose counts by age are known.

python benchmarks/ages.py accuracy [--seeds 20]      error and coverage on simulated ads
python benchmarks/ages.py deaths FILE                a real table (year, age, population, deaths) in ranges
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from streamproc.ages.standardize import standardize

AGES = np.arange(13, 76)
STARTS = [13, 18, 25, 35, 45, 55, 65]
FEATURES = ["impressions", "clicks"]
CASES = {
    "1.7M alike": {"ads": 1_700_000, "spread": 0, "appeal": 0},
    "200k by reach": {"ads": 200_000},
    "200k by reach, round ranges": {"ads": 200_000, "round_share": 0.85},
    "2k by reach": {"ads": 2_000},
    "200k by budget": {"ads": 200_000, "power": 0},
    "5k by budget, round ranges": {"ads": 5_000, "power": 0, "round_share": 0.85},
}


class World(NamedTuple):
    """`truth` and `even` hold each feature by band: as it was, and with each ad spread evenly."""

    ads: pl.DataFrame
    truth: dict
    even: dict
    audience: np.ndarray


def world(seed, ads, *, power=1, spread=1.2, appeal=0.5, round_share=0, size=2500):
    """An ad's size is lognormal times its reach to the `power`; its clicks have a lognormal `appeal`."""
    rng = np.random.default_rng(seed)
    audience = 0.03 + (bump := AGES ** rng.uniform(5, 8) * np.exp(-AGES / rng.uniform(4, 5))) / bump.max()
    clicking = (
        audience * 0.004 * np.exp(rng.uniform(0.5, 1) * np.abs((AGES - rng.uniform(20, 35)) / 30) ** 1.5)
    )
    low = rng.integers(13, 66, ads)
    high = np.minimum(low + rng.integers(1, 25, ads), 75)
    rounded = rng.random(ads) < round_share
    low[rounded] = rng.choice([13, 18, 18, 18, 18, 21, 25, 35], rounded.sum())
    high[rounded] = rng.choice([24, 34, 44, 75, 75, 75], rounded.sum())
    high[high < low] = 75

    pairs, pair = np.unique(low * 100 + high, return_inverse=True)
    covers = (pairs[:, None] // 100 <= AGES) & (pairs[:, None] % 100 >= AGES)
    reach = covers @ audience
    impressions = rng.poisson(size * (reach[pair] / 6) ** power * rng.lognormal(0, spread, ads))
    clicks = rng.poisson(impressions * (covers @ clicking / reach)[pair] * rng.lognormal(0, appeal, ads))

    def by_band(counts, weights):
        shares = covers * weights / (covers @ weights)[:, None]
        by_age = rng.multinomial(np.bincount(pair, counts).astype(int), shares).sum(0)
        return np.add.reduceat(by_age, np.subtract(STARTS, 13))

    spelt = pl.Series([f"{p // 100}+" if p % 100 == 75 else f"{p // 100}-{p % 100}" for p in pairs])
    table = pl.DataFrame({"age": spelt.gather(pair), "impressions": impressions, "clicks": clicks})
    truth = {"impressions": by_band(impressions, audience), "clicks": by_band(clicks, clicking)}
    even = {name: by_band(table[name].to_numpy(), np.ones(len(AGES))) for name in FEATURES}
    return World(table.with_row_index("ad_id"), truth, even, audience)


def misplaced(found, truth):
    return np.abs(np.asarray(found) - truth).sum() / (2 * truth.sum())


def score(case, **options):
    """The share misplaced, that of an even split, and the intervals' coverage, over both features."""
    table = standardize(case.ads, FEATURES, **options).table
    rows = []
    for name, truth in case.truth.items():
        lower, upper = table[f"{name}_lower"].to_numpy(), table[f"{name}_upper"].to_numpy()
        covered = np.mean((lower <= truth) & (truth <= upper))
        rows.append((misplaced(table[name], truth), misplaced(case.even[name], truth), covered))
    return np.mean(rows, axis=0)


def hidden_deaths(path, seed, rows, *, one_year, spread=0.0, exposure=None):
    """The share of deaths misplaced among decades of age, by the fit and by an even split."""
    table = pl.read_csv(path).sort("year", "age")
    deaths, people = (table[name].to_numpy().reshape(-1, 101) for name in ("deaths", "population"))
    rng, ages = np.random.default_rng(seed), np.arange(101)
    low = rng.integers(0, 100, rows)
    high = np.minimum(low + rng.integers(1, 25, rows), 100)
    year = rng.integers(0, len(deaths), 1 if one_year else rows)
    covers = (low[:, None] <= ages) & (ages <= high[:, None])
    scaled = covers * rng.lognormal(0, spread, (rows, 1))
    hidden = np.rint(scaled * deaths[year])
    ads = {
        "age": [f"{a}-{b}" for a, b in zip(low, high, strict=True)],
        "deaths": hidden.sum(1),
        "population": (scaled * people[year]).sum(1),
    }
    bands = [*(f"{a}-{a + 9}" for a in range(0, 90, 10)), "90-100"]
    found = standardize(ads, ["deaths"], bands=bands, exposure=exposure).table["deaths"]
    truth, even = (
        np.add.reduceat(by_age, range(0, 100, 10))
        for by_age in (hidden.sum(0), hidden.sum(1) / covers.sum(1) @ covers)
    )
    return misplaced(found, truth), misplaced(even, truth)


def accuracy(seeds):
    print("| Ads | Even split | `ml` | `smooth` | Its coverage |")
    for name, shape in CASES.items():
        cases = (world(seed, **shape) for seed in seeds)
        smooth, plain = np.mean([(score(case), score(case, method="ml")) for case in cases], axis=0)
        print(
            f"| {name} | {smooth[1]:.2%} | {plain[0]:.2%} | {smooth[0]:.2%} | {smooth[2]:.0%} |", flush=True
        )


def deaths(path, seeds):
    print("| 2,000 ranges | Even split | Deaths alone | With population as exposure |")
    for name, shape in {
        "One year": {"one_year": True},
        "Mixed years": {"one_year": False},
        "One year, uneven sizes": {"one_year": True, "spread": 1.2},
        "Mixed years, uneven sizes": {"one_year": False, "spread": 1.2},
    }.items():
        (alone, even), (exposed, _) = (
            np.mean([hidden_deaths(path, seed, 2000, exposure=exposure, **shape) for seed in seeds], axis=0)
            for exposure in (None, "population")
        )
        print(f"| {name} | {even:.2%} | {alone:.3%} | {exposed:.3%} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["accuracy", "deaths"])
    parser.add_argument("file", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    given = parser.parse_args()
    chosen = range(given.first_seed, given.first_seed + given.seeds)
    if given.what == "accuracy":
        accuracy(chosen)
    else:
        deaths(given.file or parser.error("deaths needs a FILE"), chosen)
