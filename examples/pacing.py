"""The estimator as the observer of a budget-control loop.

    python examples/pacing.py

A bidder buys impressions for 40 ads in second-price auctions. It bids `price x estimated rate`, so
`price` is the most that it pays for an event. Each hour a controller moves `price` to spend the budget
evenly, but never above what holds the target cost per event. All rates change every other day. A better
observer puts the same money on the right ads, and so buys more events with it.
"""

from typing import NamedTuple

import numpy as np

from streamproc.estimate.fleet import Fleet
from streamproc.settings.estimator import EstimatorSettings

ADS, HOURS = 40, 14 * 24
BUDGET, TARGET_COST = 100_000.0, 2.5  # in all, and for an event
AUCTIONS = 20_000  # for each ad in an average hour
TOP_RIVAL_BID = 0.02  # the best rival bid is uniform between 0 and this


class Outcome(NamedTuple):
    spend: np.ndarray
    """By hour."""
    events: int

    @property
    def cost_per_event(self) -> float:
        return float(self.spend.sum() / self.events)


def pace(settings: EstimatorSettings | None, *, budget: float = BUDGET, seed: int = 0) -> Outcome:
    """With no settings, the bidder knows the true rates."""
    random = np.random.default_rng(seed)
    rates = 0.001 * random.lognormal(0, 0.7, (HOURS // 48, ADS))
    traffic = AUCTIONS * (1 + 0.5 * np.sin(2 * np.pi * np.arange(HOURS) / 24))
    fleet = Fleet(settings or EstimatorSettings(), bucket_seconds=3600, expiry_buckets=HOURS)
    estimate, price, spend, events = np.full(ADS, 0.001), TARGET_COST, np.zeros(HOURS), 0

    for hour in range(HOURS):
        truth, left = rates[hour // 48], budget - spend.sum()
        bid = np.minimum(price * (estimate if settings else truth), TOP_RIVAL_BID)
        won = random.binomial(int(traffic[hour]), bid / TOP_RIVAL_BID)
        if won @ bid / 2 > left:
            won = np.floor(won * left / (won @ bid / 2)).astype(int)
        seen = random.binomial(won, truth)
        spend[hour], events = won @ bid / 2, events + int(seen.sum())

        estimate = fleet.update(hour, np.arange(ADS), won, seen).rate

        # Spend grows with the square of the price, so a fourth root corrects half of the error.
        # The mean price paid is half the bid, so the target cost allows twice that price.
        planned = left * traffic[hour] / traffic[hour:].sum()
        price = min(price * np.clip(planned / max(spend[hour], 1e-9), 0.1, 10) ** 0.25, 2 * TARGET_COST)
    return Outcome(spend, events)


def main() -> None:
    print(f"Budget {BUDGET:,.0f}, at no more than {TARGET_COST} an event\n")
    print(f"{'observer':<12}{'spend':>10}{'events':>10}{'cost per event':>17}")
    for name in ("static", "adaptive", "bank", None):
        outcome = pace(name and EstimatorSettings(estimator=name))
        print(
            f"{name or 'true rates':<12}{outcome.spend.sum():>10,.0f}{outcome.events:>10,}"
            f"{outcome.cost_per_event:>17.3f}"
        )


if __name__ == "__main__":
    main()
