import numpy as np
import pytest

from streamproc.estimate.explanation import BEHAVIOURS, explain
from streamproc.estimate.filters import FILTERS
from tests.estimate.fleets import make, run


def explained(impressions, events, **settings):
    fleet = make(**settings)
    run(impressions, np.array(events)[:, None], fleet=fleet)
    return explain(fleet.settings, fleet.ads[0], bucket_seconds=3600)


@pytest.mark.parametrize(
    ("events", "reason", "memory"),
    [
        (100, "--forgetting-min", "5 buckets of 1h"),
        (1, "keeps the 25.5", "25.5 buckets"),
        (0, "-max", "1,000"),
    ],
)
def test_names_what_decides_the_forgetting_factor(events, reason, memory):
    summary, facts = explained(1_000, [events] * 300)
    assert reason in summary
    assert facts["memory"].startswith(memory)
    assert facts["impressions a bucket"] == "1,000"


def test_static_names_its_option():
    summary, facts = explained(1_000, [1] * 5, estimator="static", forgetting=1)
    assert "fixed by --forgetting" in summary
    assert facts["memory"] == "endless"


@pytest.mark.parametrize("estimator", ["adaptive", "bank"])
def test_an_ad_with_no_impressions_shows_its_waiting_events(estimator):
    summary, facts = explained(0, [2, 5], estimator=estimator)
    assert "no impressions" in summary
    assert facts["events waiting for impressions"] == "7"


def test_bank_names_a_jump_and_a_cycle():
    assert "has just jumped" in explained(1e5, [100] * 50 + [5_000], estimator="bank").summary
    cycle = np.round(500 * np.exp(0.3 * np.cos((np.arange(400) - 18) * np.pi / 12)))
    assert "at 18:00 UTC" in explained(1e5, cycle, estimator="bank").facts["own daily cycle"]
    assert set(BEHAVIOURS) == {own.name for own in FILTERS}
