"""The adaptive estimator as a slow, obvious loop. It shares no code with streamproc.

streamproc agrees with it to a relative 1e-9 in rate and forgetting, and 1e-4 in lower and upper.
"""

from collections import defaultdict

from scipy.special import gammaincinv

RATE_TOLERANCE, INTERVAL_TOLERANCE = 1e-9, 1e-4


def rates(
    counts,
    shard_of=lambda ad: 0,
    *,
    sigma_ref=0.14,
    forgetting_min=0.8,
    forgetting_max=0.999,
    volume_forgetting=0.99,
    prior_events=0.25,
    prior_impressions=None,
    expiry_buckets=2160,
    event_share=1.0,
):
    """{(ad, bucket): (impressions, events)} -> {(ad, bucket): (rate, lower, upper, forgetting)}.

    A bucket is a whole number, such as hours since the epoch.
    """
    groups = defaultdict(dict)
    for (ad, bucket), (n, e) in counts.items():
        groups[bucket, shard_of(ad)][ad] = n * event_share, e * event_share
    ads, sums, summed_at, results = {}, defaultdict(lambda: [0.0] * 4), {}, {}

    for bucket, shard in sorted(groups):
        rows = {}
        for ad, (n, e) in groups[bucket, shard].items():
            if ad not in ads or bucket - ads[ad]["seen"] > expiry_buckets:
                ads[ad] = defaultdict(float)
            state = ads[ad]
            state["seen"] = bucket
            state["waiting"] += e
            rows[ad] = n, state.pop("waiting") if n else 0

        if served := [(n, e) for n, e in rows.values() if n]:
            kept = 0.99 ** (bucket - summed_at.get(shard, bucket))
            terms = [(e, n, min(e / n, 1) * min(n, 100), min(n, 100)) for n, e in served]
            sums[shard] = [kept * old + sum(row[i] for row in terms) for i, old in enumerate(sums[shard])]
            summed_at[shard] = bucket
        events, impressions, voted, votes = sums[shard]
        centre = max((events + 0.25) / (impressions + 10), voted / votes if votes else 0)
        a0 = prior_events
        b0 = a0 / centre if prior_impressions is None else prior_impressions

        for ad, (n, e) in rows.items():
            s = ads[ad]
            if n:
                before = (s["alpha"] + a0) / (s["beta"] + b0)
                mu = n * before
                pearson = (e - mu) ** 2 / (mu * (1 + n / (s["beta"] + b0)))
                s["excess"] += 0.05 * mu / (1 + mu) * (pearson - 1 - s["excess"])
                s["alpha_i"] = volume_forgetting * s["alpha_i"] + n
                s["beta_i"] = volume_forgetting * s["beta_i"] + 1
                lam = 1 - 2 * sigma_ref**2 * s["alpha_i"] / s["beta_i"] * before
                lam = min(max(lam, forgetting_min), forgetting_max)
                s["alpha"], s["beta"] = lam * s["alpha"] + e, lam * s["beta"] + n
                s["last"] = (s["alpha"] + a0) / (s["beta"] + b0), lam
            rate, lam = s.get("last", (a0 / b0, forgetting_max))
            shape = max((s["alpha"] + a0) / (1 + max(s["excess"], 0)), 0.25)
            lower, upper = (float(gammaincinv(shape, point)) * rate / shape for point in (0.05, 0.95))
            results[ad, bucket] = min(rate, 1), min(lower, 1), min(upper, 1), lam
    return results
