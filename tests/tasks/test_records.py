"""What becomes of each kind of input record, through both stages."""

import json
import math
import random
import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

from streamproc.tasks import count
from tests.batches import batch, resealed
from tests.oracle_rows import HOUR, NEW_YEAR, assert_right, expected_rows, iso, traffic
from tests.simulation import DAY, EVENTS, IMPRESSIONS, MINUTE, App, value_of

LATER = NEW_YEAR + 400 * DAY
GOOD = ("ad-1", NEW_YEAR)


def replay(impressions, events=(), **options):
    app = App(1, 1, now=LATER, **options)
    for topic, records in ((IMPRESSIONS, impressions), (EVENTS, events)):
        if records:
            app.send(topic, 0, records)
    return app.replay()


def counts(app):
    return {(row["ad_id"], row["bucket_start"]): (row["impressions"], row["events"]) for row in app.rows}


def test_every_spelling_of_a_time_gives_the_same_hour():
    """T7"""
    last = NEW_YEAR + HOUR - 1
    numbers = [last, last + 0.999, *((last + 1) * 1_000**power - 1 for power in (1, 2, 3))]
    zones = [timezone(timedelta(minutes=minutes)) for minutes in (0, 330, -480, 765)]
    texts = [datetime.fromtimestamp(last, zone).isoformat() for zone in zones]
    times = [*numbers, *map(str, numbers), *texts, "2026-01-01T00:59:59.999999999Z", "2026-01-01 00:59:59"]
    app = replay([{"ad_id": "ad-1", "timestamp": time} for time in times])
    assert counts(app) == {("ad-1", iso(NEW_YEAR)): (len(times), 0)}


@pytest.mark.parametrize(
    "wild", [0, -1, -NEW_YEAR, "", "soon", None, True, [], 1e300, 2**64, 86_400, "2099-01-01"]
)
def test_a_time_that_is_zero_negative_unreadable_or_wild_is_a_dead_letter(wild):
    """T6, T7"""
    app = replay([GOOD, {"ad_id": "ad-1", "timestamp": wild}, GOOD])
    assert app.total(IMPRESSIONS) == 2
    [(_, letter)] = app.letters
    assert letter.reason.startswith("timestamp ")


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "America/New_York"])
def test_a_record_on_the_hour_belongs_to_that_hour_in_any_zone(zone):
    """T10. New York's clocks change at that moment."""
    seven = int(datetime(2026, 3, 8, 7, tzinfo=UTC).timestamp())
    times = [seven * 1_000, "2026-03-08T07:00:00.000", "2026-03-08T03:00:00-04:00", seven * 1_000 - 1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        app = replay([{"ad_id": "a", "timestamp": stamp} for stamp in times])
    time.tzset()
    assert counts(app) == {("a", "2026-03-08T06:00:00Z"): (1, 0), ("a", "2026-03-08T07:00:00Z"): (3, 0)}


@pytest.mark.parametrize("estimator", ["adaptive", "static", "bank"])
def test_events_without_impressions_and_an_ad_back_after_a_year_give_finite_rows(estimator):
    """T12"""
    impressions = [("back", NEW_YEAR), ("later", NEW_YEAR + HOUR), ("back", NEW_YEAR + 365 * DAY)]
    events = [("never", NEW_YEAR), ("later", NEW_YEAR), ("never", NEW_YEAR + HOUR)] * 5
    app = replay(impressions, events, estimator=estimator)
    assert (len(app.rows), app.total(IMPRESSIONS), app.total(EVENTS)) == (6, 3, 15)
    for row in app.rows:
        assert 0 <= row["lower"] <= row["rate"] <= row["upper"] <= 1
        assert math.isfinite(row["forgetting"] or 0)


@pytest.mark.parametrize(("spelling", "seconds"), [("7m", 7 * MINUTE), ("90m", 90 * MINUTE), ("1d", DAY)])
def test_odd_buckets_have_the_same_edges_in_run_and_replay(spelling, seconds):
    """T13"""
    records = traffic(random.Random(0), ads=4, records=300, seconds=5 * seconds)
    app = App(now=LATER, bucket=spelling)
    for topic, own in zip((IMPRESSIONS, EVENTS), records, strict=True):
        app.spread(topic, own)
    app.run(10).stay_down(2 * DAY)
    for rows in (app.run(160, shards_every=20).rows, app.replayed()):
        assert_right(rows, expected_rows(*records, bucket=seconds))


ONE = value_of(GOOD)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"ad-1,1767225600", "not one JSON object"),
        (b"", "not one JSON object"),
        (ONE[:-1], "not one JSON object"),
        (ONE.replace(b"ad-1", b"ad-\xff"), "not UTF-8"),
        (ONE[:-1] + b',"note":"\xff"}', "not UTF-8"),
        (b"[" + ONE + b"]", "not one JSON object"),
        (ONE + ONE, "not one JSON object"),
        (ONE + b"\n" + ONE, "not one JSON object"),
        (b'{"timestamp":1767225600}', "ad_id is missing"),
        (b'{"ad_id":"ad-1"}', "timestamp is missing"),
        (ONE.replace(b'"ad-1"', b"1.5"), "ad_id is not a string or a whole number"),
        (ONE.replace(b'"ad-1"', b"true"), "ad_id is not a string or a whole number"),
        (ONE.replace(b'"ad-1"', b'{"id":1}'), "ad_id is not a string or a whole number"),
        (ONE.replace(b"ad-1", b""), "ad_id is empty"),
        (ONE.replace(b"ad-1", rb"a\u0000b"), "U+0000"),
        (ONE.replace(b"ad-1", b"__fallback__"), "reserved"),
    ],
)
def test_a_bad_value_is_one_dead_letter_and_its_neighbours_are_counted(value, reason):
    """I3"""
    app = App(1, 1, now=LATER, shards=1)
    app.send(EVENTS, 0, [GOOD, value, GOOD], keys=[None, b"\xfe key", None])
    assert counts(app.replay()) == {("ad-1", iso(NEW_YEAR)): (0, 2)}
    [(partition, letter)] = app.letters
    assert (partition, letter.offset, letter.key, letter.value) == ((EVENTS, 0), 1, b"\xfe key", value)
    assert reason in letter.reason


def test_a_batch_that_cannot_be_unpacked_is_one_dead_letter():
    """I3"""
    app = App(1, 1, now=LATER)
    for _ in range(3):
        app.send(EVENTS, 0, [GOOD] * 2)
    app.logs[EVENTS, 0].batches[1] = resealed(batch(2, [ONE] * 2), body=b"no gzip", attributes=1)
    assert app.replay().total(EVENTS) == 4
    assert [(letter.offset, letter.value) for _, letter in app.letters] == [(2, b"no gzip")]


def test_every_spelling_of_an_id_is_one_ad():
    """I4"""
    name = '広告 "é"\\\n😀'
    values = [
        json.dumps({"timestamp": NEW_YEAR, "ad_id": ad}, indent=indent, ensure_ascii=escaped).encode()
        for ad in (7, "7", name)
        for indent in (None, 2)
        for escaped in (False, True)
    ]
    app = replay([*values, rb' {"ad\u005fid":"\u0037","timestamp":1767225600}' + b"\r\n"])
    assert counts(app) == {("7", iso(NEW_YEAR)): (9, 0), (name, iso(NEW_YEAR)): (4, 0)}


def test_a_tombstone_is_skipped_and_tallied():
    """I5"""
    app = replay([None, GOOD, None, None, GOOD], [None] * 200)
    assert counts(app) == {("ad-1", iso(NEW_YEAR)): (2, 0)}
    assert (app.outcomes["tombstone"], app.letters) == (203, [])


def test_a_change_of_schema_stops_the_task_before_an_empty_hour_and_loses_nothing():
    """I6"""
    impressions, events = traffic(random.Random(0), records=1_500, rate=0.3)
    old = [record for record in events if record[1] < NEW_YEAR + 2.5 * HOUR]
    new = [{"ad": ad, "timestamp": time} for ad, time in events[len(old) :]]
    app = App(1, 1, now=LATER)
    app.spread(IMPRESSIONS, impressions)
    app.spread(EVENTS, old + new, size=3)
    app.speed = lambda partition: 20
    first = app.run(300, shards_every=10).counting[EVENTS, 0].stopped_by
    assert (first.offset, first.reason) == (len(old), "ad_id is missing")
    assert max(app.published_at) < iso(NEW_YEAR + 2 * HOUR)

    app.restart(events_ad_field=["ad"])
    app.run(60).stay_down(DAY)
    assert_right(app.run(160, shards_every=20).rows, expected_rows(impressions, events))
    assert not app.letters


def test_strays_below_the_allowed_share_never_stop_the_task():
    """I6"""
    app = replay(([GOOD] * 24 + [b"stray"]) * 300)
    assert (app.total(IMPRESSIONS), len(app.letters)) == (7_200, 300)


def test_a_stray_that_ends_a_partition_does_not_keep_its_hour_open():
    app = App(1, 1, now=NEW_YEAR + HOUR + 250)
    app.send(IMPRESSIONS, 0, [("ad-1", app.now - 300), ("ad-1", app.now), ("ad-1", app.now), b"stray"])
    assert (app.run(110).total(IMPRESSIONS), len(app.letters)) == (1, 1)


def test_a_huge_batch_is_counted_in_pieces_with_checkpoints_between(monkeypatch):
    monkeypatch.setattr(count, "MAX_PIECE_BYTES", 20_000)
    monkeypatch.setattr(count, "MAX_CELLS", 10)
    impressions, events = traffic(random.Random(0), records=500)
    app = replay([*impressions[:250], b"stray", *impressions[250:]], events)
    assert_right(app.rows, expected_rows(impressions, events))
    assert [letter.offset for _, letter in app.letters] == [250]
    assert app.counts[0].end > 10
