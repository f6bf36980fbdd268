"""Why an ad has its rate, in words, from its stored state."""

from typing import NamedTuple

import numpy as np

from streamproc.estimate import daily, filters
from streamproc.settings.base import spell_duration
from streamproc.settings.estimator import EstimatorSettings

Facts = dict[str, str]

BEHAVIOURS = {
    "still": "is steady",
    "slow": "drifts slowly",
    "fast": "moves quickly",
    "rough": "drifts, with some noise in each bucket",
    "grainy": "is steady under some noise in each bucket",
    "bursty": "is steady under large bursts",
    "stormy": "moves quickly under large bursts",
    "jump": "has just jumped",
}


class Explanation(NamedTuple):
    summary: str
    """A sentence or two."""
    facts: Facts
    """The numbers behind it, as label and text, in the order in which to show them."""


def explain(settings: EstimatorSettings, ad: np.void, *, bucket_seconds: int) -> Explanation:
    """`ad` is one element of `Fleet.ads`, made with these settings."""
    if settings.estimator == "bank":
        served, waiting = ad["rate"] > 0, float(ad["carried"] + ad["backlog"])
    else:
        served, waiting = ad["beta_i"] > 0, float(ad["carried"])
    if not served:
        summary, facts = "The ad has had no impressions, so its rate is the prior's.", Facts()
    else:
        summary, facts = (_bank if settings.estimator == "bank" else _paper)(settings, ad, bucket_seconds)
    if waiting:
        facts["events waiting for impressions"] = _number(waiting)
    return Explanation(summary, {"estimator": settings.estimator, **facts})


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _paper(settings: EstimatorSettings, ad: np.void, bucket_seconds: int) -> Explanation:
    forgetting, rate = float(ad["lam"]), float(ad["rate"])
    volume = float(ad["alpha_i"] / ad["beta_i"])
    least, greatest = settings.forgetting_range
    pace = f"The ad has about {_number(volume * rate)} events a bucket"
    wanted = f"the {_number(1 / (2 * settings.sigma_ref**2))} events that --sigma-ref asks for"
    if settings.estimator == "static":
        summary = f"The forgetting factor is fixed by --forgetting. {pace}."
    elif forgetting <= least:
        summary = f"{pace}, so it remembers more than {wanted}: forgetting is held at --forgetting-min."
    elif forgetting >= greatest:
        summary = f"{pace}, too few to gather {wanted}: forgetting is held at --forgetting-max."
    else:
        summary = f"{pace}, and forgets at the pace that keeps {wanted}."
    buckets = 1 / (1 - forgetting) if forgetting < 1 else None
    facts = {
        "forgetting": f"{forgetting:.4g} (allowed: {least:g} to {greatest:g})",
        "memory": f"{_number(buckets)} buckets of {spell_duration(bucket_seconds)}" if buckets else "endless",
        "impressions a bucket": _number(volume),
        "events a bucket": _number(volume * rate),
        "events remembered": _number(float(ad["alpha"])),
        "impressions remembered": _number(float(ad["beta"])),
    }
    if not settings.as_printed and settings.prior_events:
        share = settings.prior_events / (settings.prior_events + ad["alpha"])
        facts["prior's share of the events"] = f"{share:.1%}"
    if ad["excess"] > 0:
        facts["interval widened for burstiness"] = f"{np.sqrt(1 + ad['excess']):.2f} times"
    return Explanation(summary, facts)


def _bank(settings: EstimatorSettings, ad: np.void, bucket_seconds: int) -> Explanation:
    weights, order = ad["weight"], np.argsort(-ad["weight"])
    level = float(weights @ ad["mean"])
    summary = (
        "The bank has no forgetting factor: it weighs its filters by how well each predicts. "
        f"The leading one, with {weights[order[0]]:.0%}, holds that the rate "
        f"{BEHAVIOURS[filters.FILTERS[order[0]].name]}."
    )
    facts = {
        f"filter {filters.FILTERS[k].name}": f"weight {weights[k]:.1%}, rate {ad['mean'][k]:.3g}"
        for k in order
        if weights[k] >= 0.001
    }
    facts["level"] = f"{level:.3g}"
    facts["hour of day, prior and damping"] = f"{ad['rate'] / level:.2f} times the level"
    if settings.hour_of_day and bucket_seconds <= daily.LONGEST_BUCKET:
        alone, no_votes = np.zeros(1, np.int64), np.zeros((0, daily.HARMONICS, 3), np.int64)
        cycle, _ = daily.cycles(np.array([ad]), alone, alone, no_votes, daily.phases(0))
        shape = np.concatenate([daily.factors(cycle, daily.phases(hour * 3_600)) for hour in range(24)])
        facts["own daily cycle"] = (
            ", ".join(f"{shape[hour]:.2f} at {hour:02}:00 UTC" for hour in (shape.argmax(), shape.argmin()))
            if np.ptp(shape) > 0.02
            else "none found"
        )
    return Explanation(summary, facts)
