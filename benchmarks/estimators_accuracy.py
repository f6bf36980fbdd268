"""The estimators' accuracy on simulated ads, whose true rates are known.

    python benchmarks/estimators_accuracy.py [SEED]

Loss is the Poisson divergence of each estimate from the true rate of the ad's next hour. A cell is the
geometric mean, over thin, middling and busy ads, of the loss over that of `adaptive`, so that the largest
ads do not decide alone. Coverage is the share of those true rates inside the 90% interval.
"""

import sys

import numpy as np

from streamproc.estimate.fleet import Fleet
from streamproc.settings.estimator import EstimatorSettings

HOURS, ADS, CAMPAIGN_SIZE = 28 * 24, 1_200, 8
HOUR, CAMPAIGN = np.arange(HOURS)[:, None], np.arange(ADS) // CAMPAIGN_SIZE
BEHAVIOURS = ("steady", "steps", "wear", "wander", "daily cycle", "bursts", "short-lived")
CONTESTANTS = {
    "adaptive": ({}, False),
    "static": ({"estimator": "static"}, False),
    "bank": ({"estimator": "bank"}, False),
    "bank, pooled": ({"estimator": "bank"}, True),
    "bank, --no-hour-of-day": ({"estimator": "bank", "hour_of_day": False}, False),
    "bank, --spike-factor 1e9": ({"estimator": "bank", "spike_factor": 1e9}, False),
}


def simulate(behaviour: str, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Impressions, events and true rates, by hour and ad. Ads have 0.01 to 100 events an hour."""

    def by_campaign(low: float, high: float) -> np.ndarray:
        return random.uniform(low, high, ADS)[CAMPAIGN]

    level = 10 ** by_campaign(-5, -1.7) * random.lognormal(0, 0.5, ADS)
    volume = np.maximum(10 ** random.uniform(-2, 2, ADS) / level, 2)
    volume = volume * (1 + 0.6 * np.cos(2 * np.pi * (HOUR / 24 + by_campaign(0, 1))))
    shift, noise = np.zeros((HOURS, ADS)), 1.0
    match behaviour:
        case "steps":
            shift = np.cumsum(random.normal(0, 0.6, shift.shape) * (random.random(shift.shape) < 1 / 240), 0)
        case "wear":
            shift = -random.uniform(0.1, 0.4, ADS) * np.log1p(HOUR / 24) + shift
        case "wander":
            for hour in range(1, HOURS):
                shift[hour] = 0.995 * shift[hour - 1] + random.normal(0, 0.025, ADS)
        case "daily cycle":
            angle = 2 * np.pi * (HOUR / 24 + by_campaign(0, 1) + random.normal(0, 0.04, ADS))
            shift = by_campaign(0.1, 0.3) * np.tanh(2 * np.sin(angle))
        case "bursts":
            noise = random.gamma(6, 1 / 6, shift.shape)
        case "short-lived":
            age = HOUR - random.integers(0, HOURS, ADS)
            volume = volume * ((age >= 0) & (age < 72))
    truth, impressions = np.minimum(level * np.exp(shift), 0.3), random.poisson(volume)
    return impressions, random.binomial(impressions, np.minimum(truth * noise, 1)), truth


def judge(
    name: str, impressions: np.ndarray, events: np.ndarray, truth: np.ndarray
) -> tuple[np.ndarray, float]:
    """The loss in each band of volume, and the coverage."""
    parameters, pooled = CONTESTANTS[name]
    fleet = Fleet(EstimatorSettings(**parameters), bucket_seconds=3600, expiry_buckets=HOURS, shards=4)
    ads = np.arange(ADS)
    groups = {"shard": CAMPAIGN % 4, "campaign": CAMPAIGN} if pooled else {"shard": ads % 4}
    hours = [
        fleet.update(hour, ads, impressions[hour], events[hour], **groups)[:3] for hour in range(HOURS - 1)
    ]
    rate, lower, upper = np.swapaxes(hours, 0, 1)
    weight, truth = impressions[1:] * (impressions.cumsum(axis=0)[:-1] > 0), truth[1:]
    loss = (weight * (truth * np.log(truth / rate) - truth + rate)).sum(axis=0)
    band = np.digitize((weight * truth).sum(axis=0) / np.maximum((weight > 0).sum(axis=0), 1), (0.1, 10))
    return np.bincount(band, loss), float(((lower <= truth) & (truth <= upper))[weight > 0].mean())


def main(seed: int = 0) -> None:
    random, results = np.random.default_rng(seed), {name: [] for name in CONTESTANTS}
    for behaviour in BEHAVIOURS:
        counts = simulate(behaviour, random)
        judged = {name: judge(name, *counts) for name in CONTESTANTS}
        for name, (loss, coverage) in judged.items():
            results[name].append((np.log(loss / judged["adaptive"][0]).mean(), coverage))
    print("| Estimator | All |", " | ".join(BEHAVIOURS), "| Coverage (range) |")
    print("|---" * (len(BEHAVIOURS) + 3) + "|")
    for name, cells in results.items():
        ratios, coverage = np.array(cells).T
        losses = " | ".join(f"{ratio:.2f}" for ratio in np.exp([ratios.mean(), *ratios]))
        print(f"| {name} | {losses} | {coverage.mean():.2f} ({coverage.min():.2f} to {coverage.max():.2f}) |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
