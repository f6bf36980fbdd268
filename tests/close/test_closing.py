"""When `run` closes a bucket, with the default waits: an hour, 5 minutes of grace, a step every 2 seconds."""

import pytest

from streamproc.close.rule import Rule
from streamproc.close.watermark import Watermark
from streamproc.count.clock import HOLD, Report
from tests.close.traffic import DUE, END, Scene, kept_back
from tests.oracle_rows import HOUR, NEW_YEAR, iso
from tests.simulation import DAY, EVENTS, EVERYTHING, IMPRESSIONS, MINUTE, WEEK, assert_once_and_in_order

START = END - 100
MONTH = 30 * DAY


def test_steady_traffic_is_published_within_40_seconds_of_due():
    app = Scene(2, 1, now=START, shards=4).flow(None, START, DUE + 60, every=4).run(until=DUE + 60)
    app.assert_right(before=END)
    assert 0 <= app.delay(NEW_YEAR) <= 40


@pytest.mark.parametrize(
    ("stop", "size"), [(END - 50, None), (END - 50, 1), (DUE - 5, None), (DUE + 8, None)]
)
def test_the_last_hour_is_published_within_a_minute_when_traffic_stops(stop, size):
    """T1"""
    app = Scene(now=START).flow(None, START, stop, every=15, size=size).run(until=DUE + 62)
    app.assert_right(before=END)
    assert 0 <= app.delay(NEW_YEAR) <= 60


def test_a_single_record_is_published_on_time():
    """T1"""
    app = Scene(now=START)
    app.put(IMPRESSIONS, 1, [("ad-1", START)], START + 30)
    app.run(until=DUE + 62).assert_right()


def test_late_records_just_before_traffic_stops_do_not_delay_the_last_hour():
    """T1, T8"""
    app = Scene(1, 1, now=START).flow(None, START, END - 40).run(until=END)
    for topic in (IMPRESSIONS, EVENTS):
        app.send(topic, 0, [("ad-1", END - 6 * HOUR)] * 5)
        app.send(topic, 0, [("ad-1", END - 5 * HOUR)] * 5, END + 40)
    app.run(until=DUE + 62)
    assert app.delay(NEW_YEAR) <= 60
    assert app.late == 20


def test_clicks_that_trail_the_last_impression_are_no_outage():
    """T1"""
    app = Scene(1, 1, now=END - 600)
    app.flow(None, NEW_YEAR - HOUR, END - 1_200, every=120, size=100, arrival=lambda time: None)
    app.put(EVENTS, 0, [("ad-1", END - 500)] * 3, END - 500)
    app.run(until=DUE + 62, shards_every=3).assert_right()


@pytest.mark.parametrize("down_for", [30, 5 * HOUR])
def test_traffic_that_stopped_while_the_worker_was_down_is_published_within_minutes(down_for):
    """T1"""
    app = Scene(now=START).flow(None, START, END - 20).run(until=END - 40)
    app.stay_down(down_for)
    app.run(until=max(DUE + 62, app.now + 150)).assert_right()


@pytest.mark.parametrize("restart_at", [END, DUE - 10, DUE + 8])
def test_empty_partitions_do_not_delay_an_hour_even_just_after_a_restart(restart_at):
    """T2"""
    app = Scene(3, 3, now=START).flow((IMPRESSIONS, 0), START, DUE + 90).run(until=restart_at)
    app.restart()
    app.run(until=DUE + 62).assert_right(before=END)


@pytest.mark.parametrize(("down_for", "at_most"), [(2, 10), (12, 20)])
def test_a_handover_does_not_make_silent_partitions_hold_buckets_again(down_for, at_most):
    """T2, F3"""
    app = Scene(now=START, bucket="5s", grace="2s").flow(IMPRESSIONS, START, END, every=1).run(60)
    stopped = app.now
    app.stay_down(down_for)
    app.run(30)
    assert 0 <= min(time - stopped for time in app.published_at.values() if time >= stopped) <= at_most
    app.assert_right(before=START + 5 * len(app.published_at))


def test_records_whose_task_died_before_reporting_them_end_a_silence():
    """T3. They are the start of a backlog, which then pauses."""
    app = Scene(1, 1, now=START).flow(IMPRESSIONS, START, DUE + 60).run(until=DUE + 10)
    app.put(EVENTS, 0, [("ad-1", END - 20)] * 3)
    app.put(EVENTS, 0, [("ad-1", END - 10)] * 3, app.now + 18)
    app.commit((EVENTS, 0), app.feed((EVENTS, 0)))
    app.restart([(EVENTS, 0)])
    app.run(70).assert_right(before=END)


def test_rare_events_on_many_partitions_do_not_delay_an_hour():
    """T2"""
    app = Scene(1, 24, now=START).flow(IMPRESSIONS, START, DUE + 60)
    app.flow(EVENTS, START, DUE + 60, every=60, size=1).run(until=DUE + 60).assert_right(before=END)


def test_a_busy_partition_whose_records_are_all_filtered_out_does_not_delay_an_hour():
    """T2. Its task is always one batch behind."""
    app = Scene(1, 1, now=START, events_filter=["type=click"]).flow(IMPRESSIONS, START, DUE + 60)
    for time in [START, *range(START, DUE + 60, 2)]:
        app.send(EVENTS, 0, [{"type": "view"}], time)
    app.speed = lambda partition: 1
    app.run(until=DUE + 60).assert_right(before=END)


@pytest.mark.parametrize("was_silent", [False, True])
@pytest.mark.parametrize("trouble", ["records out of reach", "task down"])
def test_a_partition_in_trouble_is_not_taken_for_idle(trouble, was_silent):
    """T3. Records are out of reach behind an open transaction or a slow broker."""
    app = Scene(now=START).flow(IMPRESSIONS, START, DUE + 200, every=20).flow((EVENTS, 0), START, DUE + 200)
    app.flow((EVENTS, 1), END - 40 if was_silent else START, END)

    def in_trouble(partition):
        return partition == (EVENTS, 1) and END - 45 < app.now < DUE + 100

    if trouble == "task down":
        app.is_down = in_trouble
    else:
        app.speed = lambda partition: 0 if in_trouble(partition) else EVERYTHING
    assert not app.run(until=DUE + 100).rows
    app.run(160).assert_right(before=END)


def test_a_partition_that_wakes_with_a_backlog_just_before_due_is_read_first():
    """T3"""
    app = Scene(1, 1, now=START).flow(IMPRESSIONS, START, DUE + 200, every=20)
    app.flow(EVENTS, NEW_YEAR, DUE + 200, every=60, arrival=kept_back(0, DUE - 2))
    app.speed = lambda partition: 1
    app.run(until=DUE + 200).assert_right(before=END)


@pytest.mark.parametrize("others_flush_at_once", [False, True])
@pytest.mark.parametrize("flush_after", [15, 60, 110])
def test_producers_get_two_minutes_to_flush_after_a_broker_outage(flush_after, others_flush_at_once):
    """T3"""
    down, back = END - 50, DUE + 300
    app = Scene(1, 1, now=START).flow(
        None, START, back + 200, every=30, arrival=kept_back(down, back + flush_after)
    )
    if others_flush_at_once:
        app.flow(None, START, back + 200, every=15, arrival=kept_back(down, back))
    app.run(until=down).stay_down(back - down)
    app.run(170).assert_right(before=END)


def test_a_partition_weeks_ahead_in_a_backlog_makes_nothing_late_and_waits_on_disk():
    """T5"""
    start, stop = NEW_YEAR - 2 * WEEK, NEW_YEAR - 60
    app = Scene(2, 1, now=NEW_YEAR + MONTH).flow(None, start, stop, every=2 * HOUR)
    app.speed = lambda partition: 4 if partition == (IMPRESSIONS, 1) else EVERYTHING
    app.run(40)
    assert 0 < len(app.published_at) < app.shard(0).open_buckets
    filed = {key.split(b"/")[1] for key in app.tables[0] if key.startswith(b"open/")}
    assert len(filed) == app.shard(0).open_buckets
    app.run(HOUR + 450, shards_every=20).assert_right()


def test_a_backlog_that_outlasts_patience_makes_nothing_late():
    """T5. The partition is silent at first, and then behind for over two hours."""
    start, stop = NEW_YEAR - 2 * DAY, NEW_YEAR - 60
    app = Scene(1, 1, now=NEW_YEAR + MONTH).run(30)
    app.flow((IMPRESSIONS, 0), stop - HOUR, stop, every=600)
    app.flow((EVENTS, 0), start, stop, every=HOUR, arrival=lambda time: app.now + 4)
    app.speed = lambda partition: int(partition[0] == IMPRESSIONS or app.now % 160 == 0) * 1
    app.run(2 * HOUR + 600, shards_every=40)
    assert app.rows
    assert not app.late


@pytest.mark.parametrize("ahead", [3 * HOUR, WEEK, 73 * 365 * DAY])
def test_one_record_from_the_future_closes_no_live_hour(ahead):
    """T6"""
    app = Scene(now=START).flow(None, START, END, every=25)
    app.send(EVENTS, 0, [("wild", START + ahead)], START + 60)
    app.put(IMPRESSIONS, 0, [("ad-1", END - 1)], DUE - 2)
    app.run(until=DUE + 60).assert_right()
    assert len(app.letters) == (ahead > DAY)


@pytest.mark.parametrize("place", ["among others", "on an empty partition", "after a restart"])
def test_one_record_from_next_week_closes_no_hour_of_paused_history(place):
    """T6"""
    app = Scene(2, 1, now=NEW_YEAR + MONTH).flow((IMPRESSIONS, 0), NEW_YEAR, END + 1_800, every=600)
    app.flow(EVENTS, NEW_YEAR, END + 1_800, every=600).run(50)
    if place == "after a restart":
        app.checkpoint(0)
        app.restart()
    app.put(IMPRESSIONS, int(place == "on an empty partition"), [("ad-1", NEW_YEAR + WEEK)])
    app.run(90).assert_right(before=END)


def test_a_tenth_of_producers_three_hours_fast_close_no_live_hour():
    """T6"""
    app = Scene(now=START)
    app.flow(None, START, DUE + 60, every=8, shift=app.a_tenth(3 * HOUR)).run(until=DUE + 60)
    app.assert_right(before=END)
    assert app.delay(NEW_YEAR) >= 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("speed", [3, EVERYTHING])
def test_a_tenth_of_producers_three_hours_fast_close_no_hour_of_a_backlog(seed, speed):
    """T6"""
    app = Scene(1, 1, now=NEW_YEAR + MONTH, seed=seed)
    app.flow(None, NEW_YEAR, NEW_YEAR + 8 * HOUR + 1_800, every=200, shift=app.a_tenth(3 * HOUR))
    app.speed = lambda partition: speed
    app.run(150, shards_every=2)
    assert len(app.published_at) >= 8
    app.assert_right(before=NEW_YEAR + len(app.published_at) * HOUR)


@pytest.mark.parametrize(("partitions", "every", "size"), [(4, 2, 4), (24, 20, 1)])
def test_a_tenth_of_producers_three_hours_slow_delay_no_hour(partitions, every, size):
    """T8"""
    app = (
        Scene(1, partitions, now=START).flow(IMPRESSIONS, START, DUE + 60).flow(EVENTS, START, END, every=30)
    )
    app.flow(EVENTS, DUE - 60, DUE + 60, every=every, size=size, shift=app.a_tenth(-3 * HOUR))
    assert 0 <= app.run(until=DUE + 60).delay(NEW_YEAR) <= 40
    assert app.late


def test_late_records_join_the_earliest_open_hour_and_totals_are_kept():
    """T8"""
    app = Scene(now=START, shards=4).flow(None, START, END, every=25).run(until=DUE + 40)
    app.assert_right()
    on_time = len(app.rows)
    app.put(IMPRESSIONS, 0, [("ad-1", END - 1)] * 7 + [("new", END - WEEK)] * 2)
    app.put(EVENTS, 1, [("ad-1", END - 1), ("ad-1", DUE)])
    app.run(30).stay_down(HOUR)
    app.run(150)
    counts = ("bucket_start", "impressions", "events", "late_impressions", "late_events")
    assert {row["ad_id"]: tuple(map(row.get, counts)) for row in app.rows[on_time:]} == {
        "ad-1": (iso(END), 7, 2, 7, 1),
        "new": (iso(END), 2, 0, 2, 0),
    }
    assert [app.total(topic) for topic in app.sent] == list(map(len, app.sent.values()))


@pytest.mark.parametrize(("down_for", "at_most"), [(0, 60), (330, 150), (DAY, 150)])
@pytest.mark.parametrize("shard_committed", [False, True])
def test_open_hours_are_published_after_a_restart_with_no_new_input(down_for, at_most, shard_committed):
    """T9"""
    app = Scene(now=START).flow(None, START, END - 50, every=20).run(until=END)
    if shard_committed:
        app.checkpoint(0)
    app.stay_down(down_for)
    app.run(until=max(DUE, app.now) + at_most).assert_right()


def test_no_closed_hour_opens_again_after_a_restart():
    """T9"""
    app = Scene(now=START).flow(None, START, END, every=25).run(until=DUE + 40)
    app.restart()
    app.send(IMPRESSIONS, 0, [("ad-1", END - 1)] * 50)
    app.run(90).assert_right()
    app.stay_down(HOUR)
    assert app.run(150).late == 50
    assert_once_and_in_order(app.rows)


def piped(app, topic, start, *, lasting=20, pause=0, **options):
    """Last week but for its last half hour, sent from `start` on."""

    def arrival(time):
        share = (time - NEW_YEAR + WEEK) / WEEK
        return start + share * lasting + pause * (share > 0.5)

    app.flow(topic, NEW_YEAR - WEEK, NEW_YEAR - 1_800, every=HOUR, arrival=arrival, **options)


@pytest.mark.parametrize(("lasting", "events_after"), [(0, 0), (0, 5), (20, -5), (0, 40), (0, -40), (60, 90)])
def test_history_piped_into_a_running_worker_gives_the_rows_of_a_replay(lasting, events_after):
    """T11"""
    app = Scene(1, 2, now=NEW_YEAR + DAY)
    piped(app, IMPRESSIONS, app.now + 70, lasting=lasting)
    piped(app, EVENTS, app.now + 70 + events_after, lasting=lasting)
    app.run(130 + lasting + max(events_after, 0))
    assert len(app.published_at) >= 166
    app.assert_right(before=NEW_YEAR - WEEK + len(app.published_at) * HOUR)


def test_piped_history_with_no_events_at_all_is_published_after_a_minute():
    """T2, T11"""
    app = Scene(1, 1, now=NEW_YEAR + DAY)
    piped(app, IMPRESSIONS, app.now + 30, lasting=0)
    assert len(app.run(30 + 60).published_at) >= 166


@pytest.mark.parametrize("seed", range(3))
def test_a_pause_in_piped_history_with_fast_producers_makes_nothing_late(seed):
    """T6, T11"""
    app = Scene(2, 1, now=NEW_YEAR + DAY, seed=seed)
    now = app.now

    def arrival(time):
        return now + 30 + (time - NEW_YEAR) / 1_500 + 60 * (time > NEW_YEAR + 4.5 * HOUR)

    app.flow(
        None, NEW_YEAR, NEW_YEAR + 7 * HOUR + 1_800, every=180, arrival=arrival, shift=app.a_tenth(3 * HOUR)
    )
    app.run(170)
    assert len(app.published_at) >= 7
    app.assert_right(before=NEW_YEAR + len(app.published_at) * HOUR)


def test_a_producer_stuck_in_the_past_delays_hours_by_at_most_twice_patience():
    app = Scene(2, 1, now=START, patience=5 * MINUTE).flow((IMPRESSIONS, 0), START, DUE + 700, every=45)
    for time in range(START, DUE + 700, 10):
        app.send(IMPRESSIONS, 1, [("stuck", NEW_YEAR - 900 * WEEK)] * 2, time)
    app.run(until=DUE + 700, shards_every=5)
    assert 5 * MINUTE <= app.delay(NEW_YEAR) <= 10 * MINUTE + 40


def test_constant_rebalances_delay_hours_by_at_most_twice_patience():
    app = Scene(1, 1, now=START, patience=5 * MINUTE).flow(IMPRESSIONS, START, DUE + 700, every=15)
    while app.now < DUE + 10 * MINUTE + 40:
        app.run(16, shards_every=8).restart(list(app.logs))
    app.assert_right(before=END)


def test_a_partition_that_is_added_holds_hours_until_it_is_read():
    """I2"""
    app = Scene(1, 1, now=START).flow(None, START, DUE + 200, every=20).run(until=END)
    app.put(EVENTS, 1, [("ad-1", END - 1)] * 3)
    app.is_down = lambda partition: partition == (EVENTS, 1) and app.now < DUE + 100
    app.run(until=DUE + 160).assert_right(before=END)


class TestReportsOutOfOrder:
    rule = Rule(bucket=HOUR, grace=300, max_wait=12 * HOUR, settle=10, patience=HOUR, checkpoint_interval=2)

    def hear(self, watermark, times, clock=lambda at: at):
        for at in times:
            watermark.hear(self.rule, [Report(0, at, True, clock(at), 0, (at, at))], 1)

    def test_a_worker_that_lost_the_partition_is_ignored(self):
        watermark = Watermark()
        self.hear(watermark, [DUE], lambda at: HOLD)
        for at in range(DUE + 2, DUE + 32, 2):
            self.hear(watermark, [at])
            self.hear(watermark, [at - 600], lambda at: HOLD)
        assert watermark.due == NEW_YEAR // HOUR

    def test_a_wall_clock_that_is_set_back_does_not_stop_closing(self):
        watermark = Watermark()
        self.hear(watermark, [DUE + 365 * DAY], lambda at: HOLD)
        self.hear(watermark, range(DUE - 60, DUE + 30, 2))
        assert watermark.due == NEW_YEAR // HOUR
