"""Why an ad has its rate, from its published rows alone.

The rows' counts go through the estimator again, which gives the ad's state but for what it took from
other ads. The published rate and forgetting factor always stand, and a reason is given only if it leads
to them: the options at hand need not be those that made the rows.
"""

import math

import numpy as np

from streamproc.estimate.explanation import Explanation, explain
from streamproc.estimate.fleet import Fleet
from streamproc.inspect.history import History, Row
from streamproc.settings.records import Side
from streamproc.settings.worker import WorkerSettings

TOLERANCE = 0.15
ROWS_THAT_SHOW_THE_BUCKET = 5
DAY = 86_400
_NEED_EVERY_ROW = ("events remembered", "impressions remembered", "prior's share of the events")


def explain_rows(history: History, settings: WorkerSettings) -> Explanation:
    rows, last = history.rows, history.rows[-1]
    if last.forgetting is None:
        settings = settings.model_copy(update={"estimator": "bank", "as_printed": False})
    elif settings.estimator == "bank":
        settings = settings.model_copy(update={"estimator": "adaptive"})
    bucket = _bucket_seconds(rows, settings)
    ad = _state(rows, settings, bucket)
    if doubt := (_doubt_bank if last.forgetting is None else _doubt_paper)(ad, history, settings):
        return Explanation(doubt, {})
    if last.forgetting is not None:
        ad["rate"], ad["lam"] = last.rate, last.forgetting
    summary, facts = explain(settings, ad, bucket_seconds=bucket)
    unknown = _NEED_EVERY_ROW if history.is_cut else ()
    return Explanation(summary, {label: text for label, text in facts.items() if label not in unknown})


def _doubt_bank(ad: np.void, history: History, _: WorkerSettings) -> str | None:
    if math.isclose(ad["rate"], history.rows[-1].rate, rel_tol=TOLERANCE) and not history.is_cut:
        return None
    return (
        "The bank has no forgetting factor: it weighs several filters by how well each predicts. "
        "These rows alone do not give their weights, which a worker's status page shows."
    )


def _doubt_paper(ad: np.void, history: History, settings: WorkerSettings) -> str | None:
    served = [row for row in history.rows if row.impressions and not row.held]
    forgetting, (least, greatest) = history.rows[-1].forgetting or 0, settings.forgetting_range
    found = f"The forgetting factor is {forgetting:.4g}"
    if len(served) < 2 and history.is_cut:
        return f"{found}. Too few of the ad's rows were read to say why: raise --scan-time."
    if not ad["beta_i"]:
        return None
    if len(served) < 2 and least < greatest:
        return f"{found}. The ad has one bucket of impressions, so that comes from the prior or a seed."
    events = ad["alpha_i"] / ad["beta_i"] * served[-2:][0].rate
    expected = min(max(1 - 2 * settings.sigma_ref**2 * events, least), greatest)
    if least <= forgetting <= greatest and math.isclose(1 - expected, 1 - forgetting, rel_tol=TOLERANCE):
        return None
    way = "Raise --scan-time, or give" if history.is_cut else "Unless the app had a seed, give"
    return (
        f"{found}, where these options and rows would give {expected:.4g}. "
        f"{way} the estimator's options that made the rows."
    )


def _bucket_seconds(rows: list[Row], settings: WorkerSettings) -> int:
    starts = [int(row.bucket_start.timestamp()) for row in rows]
    if "bucket" in settings.model_fields_set:
        return math.gcd(settings.bucket, *starts)
    if len(rows) >= ROWS_THAT_SHOW_THE_BUCKET:
        return math.gcd(*starts)
    # Two midnights and nothing else are days, as they are to `estimate`.
    is_daily = len(rows) > 1 and not any(start % DAY for start in starts)
    return DAY if is_daily else math.gcd(settings.bucket, *starts)


def _state(rows: list[Row], settings: WorkerSettings, bucket: int) -> np.void:
    fleet = Fleet(
        settings,
        bucket_seconds=bucket,
        expiry_buckets=settings.expire_after // bucket,
        event_share=settings.fields(Side.EVENTS).sample_rate,
    )
    for row in rows:
        impressions, events = (0, 0) if row.held else (row.impressions, row.events)
        fleet.update(int(row.bucket_start.timestamp()) // bucket, [0], [impressions], [events])
    state: np.void = fleet.ads[0]
    return state
