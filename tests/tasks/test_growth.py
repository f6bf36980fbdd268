"""What a shard keeps, as time and ads go by."""

import random

import numpy as np

from streamproc.close import open_buckets
from streamproc.columns.texts import Texts
from streamproc.estimate import ads
from tests.oracle_rows import HOUR, NEW_YEAR, assert_right, expected_rows, iso, traffic
from tests.simulation import DAY, EVENTS, IMPRESSIONS, WEEK, App


def test_a_year_of_short_lived_ads_levels_off_and_gives_the_oracles_rates(monkeypatch):
    """O3. Each week brings 20 ads. One old ad returns just in time, and one just too late."""
    monkeypatch.setattr(ads, "PAGE", 32)
    rng, app = random.Random(0), App(1, 1, now=NEW_YEAR + 2 * 365 * DAY, shards=1, event_id_field="id")
    returning = [("in-time", NEW_YEAR + n * 90 * DAY) for n in range(5)]
    returning += [("too-late", NEW_YEAR + n * (90 * DAY + HOUR)) for n in range(5)]
    impressions, events, sizes = [], [], []
    for week in range(52):
        start = NEW_YEAR + week * WEEK
        own = [(f"ad-{week}-{n % 20}", start + n // 20 * 2 * DAY) for n in range(80)] * 2
        own += [record for record in returning if start <= record[1] < start + WEEK] * 5
        own.sort(key=lambda record: record[1])
        clicks = [record for record in own if rng.random() < 0.3]
        impressions, events = impressions + own, events + clicks
        app.send(IMPRESSIONS, 0, own)
        app.send(
            EVENTS, 0, [{"ad_id": ad, "timestamp": time, "id": n} for n, (ad, time) in enumerate(clicks)]
        )
        written, table = app.changelog_bytes, app.run(44, shards_every=22).tables[0]
        stored = sum(map(len, table.values()))
        sizes.append((len(app.shard(0).ads), len(table), stored, app.changelog_bytes - written))
        if week % 3 == 0:
            app.restart()
    app.stay_down(DAY)
    assert_right(app.run(160, shards_every=20).rows, expected_rows(impressions, events, shards=1))
    spring, autumn = np.max(sizes[15:27], axis=0), np.max(sizes[40:], axis=0)
    assert autumn[0] <= 20 * 14 + 2
    assert (autumn <= 1.1 * spring).all()


def test_the_pages_of_an_open_hour_are_summed_as_they_pile_up(monkeypatch):
    monkeypatch.setattr(open_buckets, "MAX_PAGES", 5)
    app = App(1, 1, now=NEW_YEAR + WEEK, shards=1, event_id_field="id")
    impressions, events = traffic(random.Random(0), records=400, seconds=HOUR, rate=1)
    app.spread(IMPRESSIONS, impressions, size=20)
    app.spread(EVENTS, [{"ad_id": ad, "timestamp": t, "id": n} for n, (ad, t) in enumerate(events)], size=20)
    app.speed, most = lambda partition: 1, []

    def each_step():
        app.checkpoint(0)
        app.restart()
        most.append(sum(key.startswith(b"open/") for key in app.tables[0]))

    assert_right(app.replay(each_step).rows, expected_rows(impressions, events, shards=1))
    assert max(most) == 5


def test_an_hour_writes_only_the_pages_of_its_ads_and_lookups_see_what_is_committed(monkeypatch):
    monkeypatch.setattr(ads, "PAGE", 8)
    app = App(1, 1, now=NEW_YEAR + WEEK, shards=1)
    app.send(
        IMPRESSIONS, 0, [(f"ad-{n}", NEW_YEAR) for n in range(50)] + [("ad-20", NEW_YEAR + 1.5 * HOUR)] * 3
    )
    before = dict(app.run(60).tables[0])
    app.stay_down(HOUR)
    table = app.run(160, shards_every=20).tables[0]
    changed = {key for key in table if table[key] != before.get(key)}
    assert changed == {b"state/2#0", b"latest/2#0", b"progress#0", b"manifest"}
    [found] = app.shard(0).ads.view(table).find(Texts.of(["nobody", "ad-20"]))
    assert (found.key, iso(found.state["seen"] * HOUR)) == ("ad-20", app.rows[-1]["bucket_start"])
    assert found.latest["rate"] == app.rows[-1]["rate"]
