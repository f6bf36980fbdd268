"""The adaptive and static estimators of N. Karlsson, "Adaptive Estimation of Small Event Rates", CDC 2016.

With n impressions and e events in a bucket, and a prior of a0 events in b0 impressions:

    alpha_I = lam_I alpha_I + n          beta_I = lam_I beta_I + 1
    lam     = clip(1 - 2 sigma_ref^2 (alpha_I / beta_I) rate, lam_min, lam_max)
    alpha   = lam alpha + e              beta   = lam beta + n
    rate    = (alpha + a0) / (beta + b0)

The static estimator is the case lam_min = lam_max. As printed, a0 and b0 are only the first alpha and
beta; by default they last, so that the rate is never 0. `excess` is our addition too: a running mean
of how far the events scatter beyond Poisson. It widens the interval and never touches the rate.
"""

from typing import ClassVar

import numpy as np
import numpy.typing as npt

from streamproc.columns.kernel import Ints, kernel
from streamproc.estimate.estimator import Ads, Batch, Beliefs, Floats
from streamproc.settings.estimator import EstimatorSettings

EXCESS_GAIN = 0.05
TINY = 1e-100  # stands in for a zero denominator, which only a user's own prior allows


class Paper:
    fields: ClassVar[npt.DTypeLike] = [
        ("excess", "f4"),
        ("alpha", "f8"),
        ("beta", "f8"),
        ("alpha_i", "f8"),
        ("beta_i", "f8"),
        # Kept so that a row with no impressions repeats them exactly, though the prior has moved.
        ("rate", "f8"),
        ("lam", "f8"),
    ]

    def __init__(self, settings: EstimatorSettings, bucket_seconds: int) -> None:
        self._as_printed = settings.as_printed
        self._parameters = np.array(
            [
                settings.sigma_ref,
                *settings.forgetting_range,
                settings.volume_forgetting,
                settings.volume_prior_impressions,
                settings.volume_prior_buckets,
                settings.prior_events,
            ]
        )

    def step(self, ads: Ads, batch: Batch) -> Beliefs:
        size = len(batch.rows)
        mean, spread, forgetting = np.empty(size), np.empty(size), np.empty(size)
        _step(
            ads, batch.rows, batch.impressions, batch.events, batch.shard, batch.prior_impressions,
            self._parameters, self._as_printed, mean, spread, forgetting,
        )  # fmt: skip
        return Beliefs(mean, spread, forgetting)


@kernel
def _step(
    ads: Ads, rows: Ints, impressions: Floats, events: Floats, shard: Ints, prior_impressions: Floats,
    parameters: Floats, as_printed: bool, mean: Floats, spread: Floats, forgetting: Floats,
) -> None:  # fmt: skip
    sigma_ref, lam_min, lam_max, lam_i = parameters[0], parameters[1], parameters[2], parameters[3]
    first_alpha_i, first_beta_i, prior_events = parameters[4], parameters[5], parameters[6]
    for i in range(len(rows)):
        ad, n, e = ads[rows[i]], impressions[i], events[i]
        a0, b0 = prior_events, prior_impressions[shard[i]]
        new = ad["beta_i"] == 0
        if new and n == 0:
            mean[i], spread[i], forgetting[i] = a0 / max(b0, TINY), 1 / max(a0, TINY), lam_max
            continue
        if new:
            ad["alpha_i"], ad["beta_i"] = first_alpha_i, first_beta_i
        if as_printed:
            if new:
                ad["alpha"], ad["beta"] = a0, b0
            a0 = b0 = 0.0
        if n > 0:
            exposure = max(ad["beta"] + b0, TINY)
            rate = (ad["alpha"] + a0) / exposure
            mu = n * rate
            scatter = (e - mu) ** 2 / (1 + n / exposure)
            excess = ad["excess"] + EXCESS_GAIN * (scatter - mu * (1 + ad["excess"])) / (1 + mu)
            ad["excess"] = min(excess, 1e30)
            ad["alpha_i"] = lam_i * ad["alpha_i"] + n
            ad["beta_i"] = lam_i * ad["beta_i"] + 1
            lam = min(max(1 - 2 * sigma_ref**2 * ad["alpha_i"] / ad["beta_i"] * rate, lam_min), lam_max)
            ad["alpha"] = lam * ad["alpha"] + e
            ad["beta"] = lam * ad["beta"] + n
            ad["rate"], ad["lam"] = (ad["alpha"] + a0) / (ad["beta"] + b0), lam
        mean[i], forgetting[i] = ad["rate"], ad["lam"]
        spread[i] = (1 + max(ad["excess"], 0.0)) / max(ad["alpha"] + a0, TINY)
