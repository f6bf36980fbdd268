"""Random partitions, chunkings, delays, wild records and restarts."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.oracle_rows import HOUR, NEW_YEAR, assert_right, expected_rows, iso, traffic
from tests.simulation import DAY, EVENTS, EVERYTHING, IMPRESSIONS, WEEK, App, assert_once_and_in_order, by_key

END = NEW_YEAR + HOUR
BAD = [b"", b"{", b"\xff", b"[]", b"{}{}", ("ad-1", 0), ("ad-1", NEW_YEAR + 10 * 365 * DAY), {"ad_id": None}]
widths, seeds = st.tuples(st.integers(1, 3), st.integers(1, 3)), st.integers(0, 2**32)
some_examples = settings(max_examples=settings().max_examples // 6)


def scatter(app, rng, records, arrival=lambda time: None):
    """In order, but in batches of any size on any partition, with bad records. Returns those."""
    bad = []
    for topic, own in zip((IMPRESSIONS, EVENTS), records, strict=True):
        numbers, first = [number for name, number in app.logs if name == topic], 0
        while first < len(own):
            some = own[first : first + rng.choice([1, 3, 30])]
            first += len(some)
            at = arrival(some[-1][1])
            if rng.random() < 0.2:
                bad.append(rng.choice(BAD))
                some.insert(rng.randrange(len(some) + 1), bad[-1])
            app.send(topic, rng.choice(numbers), some, at, codec=rng.randrange(5))
    return bad


def upset(app, rng):
    """Commits at an odd moment, or does work that is then lost."""
    shard, partition = rng.randrange(len(app.counts)), rng.choice(list(app.logs))
    match rng.randrange(4):
        case 0:
            app.feed(partition)
            app.restart([partition])
        case 1:
            app.count_step()
            app.flush()
            task = app.shard(shard)
            if not task.done:
                task.add(app.counts[shard].fetch(task.read))
                task.close(1)
                task.expire()
                task.checkpoint()
            app.restart([shard])
        case 2:
            app.checkpoint(shard, enough_rows=1)
        case 3:
            app.restart()


def run_upset(app, rng, until):
    app.speed = lambda partition: rng.choice([0, 1, 2, EVERYTHING])
    while app.now < until:
        app.run(rng.choice([2, 10, 50]), shards_every=rng.choice([1, 7]))
        upset(app, rng)
        if rng.random() < 0.1:
            app.stay_down(rng.choice([10, 100]))
    app.speed = lambda partition: EVERYTHING


def drain(app):
    """Lets enough time pass for every open hour, the one that takes late counts too."""
    app.run(60, shards_every=10).stay_down(WEEK + 2 * DAY)
    app.run(160, shards_every=20)


@some_examples
@given(widths, st.integers(1, 4), seeds)
def test_a_backlog_gives_the_oracles_rows_in_run_and_in_replay(widths, shards, seed):
    """T4"""
    rng, app = random.Random(seed), App(*widths, now=NEW_YEAR + 30 * DAY, shards=shards, limit=300)
    records = traffic(rng, ads=8, records=200, rate=0.2)
    bad = scatter(app, rng, records)
    run_upset(app, rng, app.now + 150)
    drain(app)
    assert_right(app.rows, expected_rows(*records, shards=shards))
    assert by_key(app.rows) == by_key(app.replayed())
    assert len(app.letters) == len(bad)


@some_examples
@given(widths, seeds)
def test_a_replay_gives_the_oracles_rows_in_any_order_through_any_restarts(widths, seed):
    """T4"""
    rng, app = random.Random(seed), App(*widths, now=NEW_YEAR + 30 * DAY, limit=300)
    records = traffic(rng, ads=8, records=150, rate=0.2)
    bad = scatter(app, rng, [rng.sample(own, len(own)) for own in records])
    app.speed = lambda partition: rng.choice([0, 1, 5])

    def each_step():
        app.send(IMPRESSIONS, rng.randrange(4), [("sent-after-the-start", NEW_YEAR)])
        upset(app, rng)

    assert_right(app.replay(each_step).rows, expected_rows(*records))
    assert len(app.letters) == len(bad)


@some_examples
@given(widths, seeds, st.sampled_from([0, 60, 900]))
def test_live_totals_are_kept_and_rows_are_the_oracles_unless_something_was_late(widths, seed, worst_delay):
    """T8, T9"""
    rng, app = random.Random(seed), App(*widths, now=END - 100, shards=2)
    impressions, events = traffic(rng, ads=8, records=300, start=END - 100, seconds=400, rate=0.2)
    bad = scatter(app, rng, (impressions, events), lambda time: time + worst_delay * rng.random() ** 3)
    wild = [("wild", END + 3 * HOUR)] + [("wild", END - WEEK)] * (worst_delay > 300)
    for record in wild:
        app.send(EVENTS, 0, [record], END + rng.randrange(400))
    run_upset(app, rng, END + 400 + worst_delay)
    drain(app)

    assert_once_and_in_order(app.rows)
    assert app.total(IMPRESSIONS) == len(impressions)
    assert app.total(EVENTS) == len(events) + len(wild)
    assert (
        len({(partition, letter.offset) for partition, letter in app.letters}) == len(app.letters) == len(bad)
    )
    assert app.outcomes["counted"] + app.outcomes["dead"] == sum(log.end for log in app.logs.values())
    assert app.published_at[iso(NEW_YEAR)] >= END + 300
    assert worst_delay > 300 or not app.late
    if not app.late:
        assert_right(app.rows, expected_rows(impressions, events + wild, shards=2))
