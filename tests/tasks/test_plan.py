import random

import msgspec
import pytest

from streamproc.errors import SettingsError, StateError
from streamproc.tasks.plan import read_plan
from tests.oracle_rows import NEW_YEAR, traffic
from tests.simulation import DAY, EVENTS, IMPRESSIONS, App


def created(replay=False):
    app = App(now=NEW_YEAR + 30 * DAY)
    app.create(replay)
    return app


@pytest.mark.parametrize("replay", [False, True])
def test_a_plan_reads_back_as_written(replay):
    plan = created(replay).plan
    assert read_plan(msgspec.json.encode(plan)) == plan


def test_a_plan_of_a_newer_format_is_refused():
    """O4"""
    with pytest.raises(StateError, match="format 2, and this release reads format 1"):
        read_plan(b'{"format":2,"instance":["changed"]}')


@pytest.mark.parametrize("stored", [b"", b"\xff", b"[]", b"{}", b'{"format":1}'])
def test_anything_else_in_place_of_a_plan_is_refused(stored):
    with pytest.raises(StateError, match="no plan of ours"):
        read_plan(stored)


@pytest.mark.parametrize(
    "change",
    [
        {"bucket": "30m"},
        {"shards": 8},
        {"estimator": "bank"},
        {"events_topic": "conversions"},
        {"campaign_field": "campaign"},
        {"ad_field": ["ad", "slot"]},
        {"events_sample_rate": 0.5},
    ],
)
def test_a_change_that_the_state_cannot_follow_is_refused_with_the_way_forward(change):
    """F9"""
    [option] = change
    with pytest.raises(SettingsError, match=f"--{option.replace('_', '-')} .*change it back.*--seed-counts"):
        created().restart(**change)


@pytest.mark.parametrize("change", [{"estimator": "static"}, {"sigma_ref": 0.2}, {"until": "2026-01-02"}])
def test_a_replay_resumes_only_as_the_same_computation(change):
    """F9"""
    with pytest.raises(SettingsError, match="a new --output-topic"):
        created(replay=True).restart(**change)


def test_a_safe_change_applies_from_the_next_hour_on():
    """F9"""
    app, records = created(), traffic(random.Random(0), records=300)
    for topic, own in zip((IMPRESSIONS, EVENTS), records, strict=True):
        app.spread(topic, own)
    before = len(app.run(60).rows)
    app.restart(estimator="static", forgetting=0.5, grace="1m", expire_after="30d")
    app.stay_down(DAY)
    app.run(160, shards_every=20)
    assert 0 < before < len(app.rows)
    assert [row["forgetting"] == 0.5 for row in app.rows] == [n >= before for n in range(len(app.rows))]
    assert [app.total(IMPRESSIONS), app.total(EVENTS)] == list(map(len, records))
