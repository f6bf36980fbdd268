"""One input is down. Waits are the defaults, but steps take 30 seconds where a test runs for hours."""

import pytest

from tests.close.traffic import DUE, END, Scene, kept_back
from tests.oracle_rows import HOUR, NEW_YEAR, expected_rows, iso
from tests.simulation import DAY, EVENTS, IMPRESSIONS, MINUTE, assert_once_and_in_order, by_key

DOWN = END + 20 * MINUTE
either = pytest.mark.parametrize("topic", [EVENTS, IMPRESSIONS])


def outage(topic, stop, arrivals, **options):
    """Steady traffic until `stop`. `topic` has a partition for each of `arrivals`."""
    widths = [len(arrivals) if side == topic else 1 for side in (IMPRESSIONS, EVENTS)]
    app = Scene(*widths, now=END - 600, checkpoint_interval=30, **options)
    for side, number in app.logs:
        arrival = arrivals[number] if side == topic else lambda time: time
        app.flow(
            (side, number),
            END - 600,
            stop,
            every=240,
            size=90 if side == IMPRESSIONS else 30,
            arrival=arrival,
        )
    return app


def lost(start, stop):
    return lambda time: 2**40 if start <= time < stop else time


@either
@pytest.mark.parametrize("restart", [False, True])
def test_hours_wait_for_a_feed_that_is_down_for_six_hours(topic, restart):
    """T14"""
    back = DOWN + 6 * HOUR
    app = outage(topic, back + 600, [kept_back(DOWN, back)]).run(until=DOWN + 3 * HOUR)
    if restart:
        app.stay_down(600)
    app.run(until=back)
    assert app.shard(0).progress.watermark.waiting.side.name.lower() == topic
    app.assert_right(before=END)
    app.run(300).assert_right(before=END + 6 * HOUR)
    assert not app.shard(0).progress.watermark.waiting
    assert by_key(app.rows) == by_key(app.replayed())[: len(app.rows)]


@either
@pytest.mark.parametrize("down", [END - 60, END - 5])
def test_an_hour_waits_for_a_feed_that_died_in_its_last_minute(topic, down):
    """T14"""
    app = Scene(1, 1, now=END - 100)
    for side in app.sent:
        arrival = kept_back(down, DUE + 100) if side == topic else lambda time: time
        app.flow(side, END - 100, DUE + 170, every=5, arrival=arrival)
    assert not app.run(until=DUE + 100).rows
    app.run(70).assert_right(before=END)


@either
def test_hours_wait_for_a_feeds_partitions_to_wake_one_after_another(topic):
    """T14"""
    back = DOWN + 2 * HOUR
    app = outage(topic, back + HOUR, [kept_back(DOWN, back + after) for after in (0, 300, 1_500)])
    app.run(until=back + 1_800).assert_right(before=END + 2 * HOUR)


def test_a_partition_that_never_wakes_holds_hours_only_for_patience():
    """T2, T14"""
    back = DOWN + 2 * HOUR
    app = outage(EVENTS, back + 2 * HOUR, [kept_back(DOWN, back)] * 2 + [lost(DOWN, 2**40)])
    assert iso(END + HOUR) in app.run(until=back + HOUR + 120).published_at


@either
def test_hours_wait_for_a_backlog_that_follows_the_live_records(topic):
    """T14"""
    back = DOWN + 2 * HOUR

    def arrival(time):
        return back + 600 + (time - DOWN) / 8 if DOWN <= time < back else time

    app = outage(topic, back + HOUR, [arrival]).run(until=back + 1_800)
    app.assert_right(before=END + 2 * HOUR)


def test_hours_wait_for_a_backlog_that_takes_hours_to_come():
    """T14"""
    back = DOWN + 2 * HOUR
    app = outage(
        EVENTS, back + 4 * HOUR, [lambda time: time if time < DOWN else max(time, back + (time - DOWN) * 0.6)]
    )
    app.run(until=back + 3 * HOUR + 600).assert_right(before=END + 5 * HOUR)


def test_a_feed_that_comes_in_hourly_loads_is_waited_for_and_never_held():
    app = outage(
        EVENTS,
        END + 6 * HOUR,
        [lambda time: time if time < END else time - time % HOUR + HOUR + 900],
        max_wait="2h",
    )
    app.run(until=END + 5 * HOUR + 1_200).assert_right(before=END + 4 * HOUR)


def assert_held_hours_moved_no_rate(app, held):
    """The other hours' rates are those of traffic that never had the held ones."""
    assert {row["bucket_start"] for row in app.rows if row["held"]} == set(map(iso, held))
    kept = ([record for record in sent if record[1] // HOUR * HOUR not in held] for sent in app.sent.values())
    expected, standing = expected_rows(*kept, shards=1), {}
    assert_once_and_in_order(app.rows)
    assert not app.rows[-1]["held"]
    for row in app.rows:
        ad = row["ad_id"]
        if not row["held"]:
            standing[ad] = expected[ad, row["bucket_start"]]["rate"]
        assert row["rate"] == standing[ad]


@either
@pytest.mark.parametrize("restart", [False, True])
def test_past_max_wait_rows_are_held_and_neither_they_nor_their_late_counts_move_a_rate(topic, restart):
    """T14"""
    back = END + 14 * HOUR + 20 * MINUTE
    app = outage(topic, back + 600, [kept_back(DOWN, back)]).run(until=END + 13 * HOUR, shards_every=10)
    app.assert_right(before=END)
    app.run(until=back - 300)
    assert 12 * HOUR <= app.delay(END) <= 12 * HOUR + 90
    if restart:
        app.stay_down(60)
    app.run(until=back + HOUR)
    assert_held_hours_moved_no_rate(app, [END, END + HOUR])
    assert app.total(f"late_{topic}") == sum(DOWN <= time < END + 2 * HOUR for _, time in app.sent[topic])
    assert [app.total(side) for side in app.sent] == list(map(len, app.sent.values()))


@either
def test_a_feed_that_comes_back_without_its_backlog_moves_no_rate(topic):
    back = DOWN + 2 * HOUR
    app = outage(topic, back + 2 * HOUR, [lost(DOWN, back)]).run(until=back + 2 * HOUR)
    assert_held_hours_moved_no_rate(app, [END, END + HOUR, END + 2 * HOUR])
    assert app.published_at[iso(END)] <= back + HOUR + 360


def test_a_gap_in_history_is_read_as_a_replay_reads_it():
    app = Scene(1, 1, now=NEW_YEAR + DAY).flow(IMPRESSIONS, NEW_YEAR, END + 8 * HOUR + 1_800, every=200)
    for start in (NEW_YEAR, END + 6 * HOUR):
        app.flow(EVENTS, start, start + 2 * HOUR + 1_800, every=200)
    app.speed = lambda partition: 4
    app.run(150).assert_right(before=END + 8 * HOUR)


def test_a_few_missing_events_are_no_outage():
    """T2"""
    app = Scene(1, 1, now=END - 600, checkpoint_interval=30).flow(
        IMPRESSIONS, NEW_YEAR, END + 2 * HOUR, every=240
    )
    app.flow(EVENTS, NEW_YEAR - 5 * HOUR, END, every=HOUR, size=8).flow(
        IMPRESSIONS, NEW_YEAR - 5 * HOUR, NEW_YEAR, every=240
    )
    app.run(until=DUE + HOUR + 120).assert_right(before=END + HOUR)


@either
@pytest.mark.parametrize("backlog_comes", [True, False])
def test_an_outage_that_ends_while_the_workers_are_down_moves_no_rate(topic, backlog_comes):
    """T14"""
    back = DOWN + 3 * HOUR
    late = (lambda time: back + 1_800 if DOWN <= time < back else time) if backlog_comes else lost(DOWN, back)
    app = outage(topic, back + 2 * HOUR, [late]).run(until=DOWN)
    app.stay_down(3 * HOUR + 900)
    app.run(until=back + 2 * HOUR)
    if backlog_comes:
        app.assert_right(before=END + 5 * HOUR)
    else:
        held = {row["bucket_start"] for row in app.rows if row["held"]}
        assert held == {iso(END + hour * HOUR) for hour in range(4)}
        before = {row["ad_id"]: row["rate"] for row in app.rows if row["bucket_start"] < iso(END)}
        assert all(row["rate"] == before[row["ad_id"]] for row in app.rows if row["held"])
