"""Options that change what is counted, and agreement with the path that needs no broker."""

import json
import random

import polars as pl
import pytest

from streamproc.errors import StateError
from streamproc.offline.rates import rate_rows
from streamproc.offline.sources import read_history
from streamproc.publish.rows import TIME_FORMAT
from streamproc.settings.history import HistorySettings
from streamproc.tasks.plan import Position
from tests.oracle_rows import HOUR, NEW_YEAR, assert_right, expected_rows, iso, traffic
from tests.simulation import DAY, EVENTS, IMPRESSIONS, App, by_key

LATER = NEW_YEAR + 30 * DAY
RECORDS = traffic(random.Random(1), ads=12, records=900, rate=0.2)


def loaded(records=RECORDS, **options):
    app = App(now=LATER, **options)
    for topic, own in zip((IMPRESSIONS, EVENTS), records, strict=True):
        app.spread(topic, own)
    return app


def finished(app):
    """Runs, with a restart that outlasts every open hour."""
    app.run(40, shards_every=5).stay_down(DAY)
    return app.run(160, shards_every=20)


def event(id_, hour, ad="ad-1"):
    return {"ad_id": ad, "timestamp": NEW_YEAR + int(hour * HOUR), "id": id_}


def test_an_event_counts_once_across_partitions_hours_and_restarts():
    app = App(now=LATER, event_id_field="id")
    app.send(EVENTS, 0, [event("a", 0), event("a", 0), event("a", 0, "ad-2"), event(7, 0.5)])
    app.send(EVENTS, 1, [event("a", 0.1), event("7", 1), *(event(f"c{n}", 2.5) for n in range(3))])
    app.run(60)
    assert len(app.published_at) == 1
    app.restart()
    app.send(EVENTS, 0, [event("a", 0), event("c1", 3), event("a", 24.5), event("a", 25)])
    finished(app)
    assert [(r["bucket_start"], r["ad_id"], r["events"], r["late_events"]) for r in by_key(app.rows)] == [
        (iso(NEW_YEAR), "ad-1", 2, 0),
        (iso(NEW_YEAR), "ad-2", 1, 0),
        (iso(NEW_YEAR + 2 * HOUR), "ad-1", 3, 0),
        (iso(NEW_YEAR + 25 * HOUR), "ad-1", 1, 0),
    ]
    assert app.outcomes["duplicate"] == 6


def test_sampled_records_are_scaled_up_and_give_less_evidence():
    app = loaded(impressions_sample_rate=0.1, events_sample_rate=0.5)
    assert_right(finished(app).rows, expected_rows(RECORDS[0] * 10, RECORDS[1] * 2, event_share=0.5))


def test_a_count_field_stands_for_that_many_records():
    summed = [[{"ad_id": ad, "timestamp": time, "n": time % 4} for ad, time in own] for own in RECORDS]
    single = [[record for record in own for _ in range(record[1] % 4)] for own in RECORDS]
    assert_right(finished(loaded(summed, count_field="n")).rows, expected_rows(*single))


def test_filters_tell_the_inputs_apart_on_a_shared_topic():
    kinds = zip(("view", "click", "hover"), (*RECORDS, RECORDS[1]), strict=True)
    mixed = [{"ad_id": ad, "timestamp": time, "type": kind} for kind, own in kinds for ad, time in own]
    app = App(
        now=LATER,
        events_topic=IMPRESSIONS,
        impressions_filter=["type=view"],
        events_filter=["type=click"],
        from_=iso(NEW_YEAR + HOUR),
    )
    app.spread(IMPRESSIONS, sorted(mixed, key=lambda record: record["timestamp"]))
    kept = [[record for record in own if record[1] >= NEW_YEAR + HOUR] for own in RECORDS]
    assert_right(finished(app).rows, expected_rows(*kept))
    counted, every = (sum(map(len, records)) for records in (kept, RECORDS))
    outcomes = [app.outcomes[name] for name in ("counted", "outside", "filtered")]
    assert outcomes == [counted, every - counted, len(RECORDS[1])]


def test_from_and_until_keep_whole_buckets():
    app = loaded(from_=iso(NEW_YEAR + 1), until=iso(NEW_YEAR + 3 * HOUR + 1))
    kept = [[record for record in own if 1 <= (record[1] - NEW_YEAR) // HOUR <= 3] for own in RECORDS]
    assert_right(finished(app).rows, expected_rows(*kept))


@pytest.mark.parametrize("go", [finished, App.replay])
def test_an_earlier_output_as_seed_carries_the_estimates_on(tmp_path, go):
    options, start = {"impressions_sample_rate": 0.5, "latest_topic": "latest"}, iso(NEW_YEAR + 3 * HOUR)
    whole = loaded(**options).replay()
    seed = tmp_path / "seed.jsonl"
    seed.write_text("\n".join(map(json.dumps, whole.rows)))
    app = go(loaded(seed_counts=seed, from_=start, **options))
    assert by_key(app.rows) == [row for row in by_key(whole.rows) if row["bucket_start"] >= start]
    assert app.latest.keys() == whole.latest.keys()


def test_the_latest_topic_has_each_ads_last_row_a_tombstone_when_it_expires_and_a_fallback():
    old = [("gone", NEW_YEAR - 5 * DAY)]
    app = finished(loaded((old + RECORDS[0], RECORDS[1]), latest_topic="latest", expire_after="3d"))
    fallback = app.latest.pop("__fallback__")
    assert app.latest == {row["ad_id"]: row for row in app.rows} | {"gone": None}
    assert 0 < fallback["lower"] < fallback["rate"] < fallback["upper"]
    assert fallback["rate"] == pytest.approx(0.2, rel=0.5)


def test_ads_of_the_same_id_in_two_campaigns_stay_apart():
    records = [{"ad_id": 1, "timestamp": NEW_YEAR, "campaign": name} for name in ("a|b", "c", "c")]
    app = loaded((records, records[:1]), campaign_field="campaign", latest_topic="latest").replay()
    found = [
        (row["campaign_id"], row["ad_id"], row["impressions"], row["events"]) for row in by_key(app.rows)
    ]
    assert found == [("a|b", "1", 1, 1), ("c", "1", 2, 0)]
    assert app.latest.keys() == {"a\\|b|1", "c|1", "__fallback__"}


@pytest.mark.parametrize("estimator", ["adaptive", "static", "bank"])
@pytest.mark.parametrize(
    "options",
    [{}, {"campaign_field": "campaign", "event_id_field": "id", "sample_rate": 0.3, "expire_after": "2h"}],
)
def test_rows_equal_those_of_estimate_to_the_bit(tmp_path, estimator, options):
    """T4"""
    rng = random.Random(2)
    records = [
        [
            {"ad_id": ad, "timestamp": time, "campaign": len(ad) + int(ad[-1]) % 3, "id": rng.randrange(30)}
            for ad, time in own
        ]
        for own in traffic(rng, ads=40, records=1_200, seconds=30 * HOUR, rate=0.2)
    ]
    files = {topic: [str(tmp_path / f"{topic}.jsonl")] for topic in (IMPRESSIONS, EVENTS)}
    for [path], own in zip(files.values(), records, strict=True):
        pl.DataFrame(own).write_ndjson(path)
    app = loaded(records, estimator=estimator, **options)
    with read_history(HistorySettings(**files, **options)) as history:
        table = pl.concat(rate_rows(history, app.settings))
    expected = by_key(table.with_columns(pl.col("bucket_start").dt.strftime(TIME_FORMAT)).to_dicts())
    assert len(expected) > 300
    assert by_key(finished(app).rows) == expected
    assert by_key(app.replayed()) == expected


@pytest.mark.parametrize("offset", [None, 25, 500])
def test_a_task_that_resumes_from_the_wrong_offset_is_refused_and_not_counted_twice(offset):
    """O6"""
    app = loaded()
    app.speed = lambda partition: 1
    app.run(4).restart()
    app.positions[IMPRESSIONS, 0] = offset and Position(offset)
    app.send(IMPRESSIONS, 0, RECORDS[0])
    with pytest.raises(StateError, match="not 100"):
        app.run(4)


def test_a_foreign_record_in_the_counts_topic_is_refused():
    app = loaded().run(2)
    app.counts[0].append([b'{"hello": 1}'])
    with pytest.raises(StateError, match="foreign record"):
        app.run(2)
