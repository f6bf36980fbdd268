"""Traffic for the simulator, and how to judge what came of it."""

import random

from tests.oracle_rows import HOUR, NEW_YEAR, assert_right, expected_rows, iso
from tests.simulation import EVENTS, IMPRESSIONS, App

END = NEW_YEAR + HOUR
DUE = END + 300
"""When the year's first hour is due."""


class Scene(App):
    """An app that remembers what was sent. Closing does not depend on shards, so one will do."""

    def __init__(self, *widths, seed=0, shards=1, **options):
        super().__init__(*widths, shards=shards, **options)
        self.random, self.sent = random.Random(seed), {IMPRESSIONS: [], EVENTS: []}

    def flow(self, where, start, stop, *, every=10, size=None, arrival=lambda time: time, shift=lambda: 0):
        """A batch, from one producer, `every` so many seconds on each partition.

        `where` is a topic, a partition, or None for all. `shift` gives a producer's error in seconds.
        """
        for topic, number in [p for p in self.logs if where in (None, p[0], p)]:
            for time in range(start + self.random.randrange(min(every, stop - start)), stop, every):
                stamp, records = time + shift(), size or (20 if topic == IMPRESSIONS else 4)
                records = [(f"ad-{self.random.randrange(3)}", stamp) for _ in range(records)]
                self.put(topic, number, records, arrival(time))
        return self

    def put(self, topic, number, records, at=None):
        self.sent[topic] += records
        self.send(topic, number, records, at)

    def a_tenth(self, by):
        return lambda: by * (self.random.random() < 0.1)

    def assert_right(self, before=None):
        """Every bucket that starts before this time is out, whole, and no later one."""
        expected = expected_rows(*self.sent.values(), bucket=self.settings.bucket, shards=len(self.counts))
        assert_right(self.rows, {k: row for k, row in expected.items() if not before or k[1] < iso(before)})


def kept_back(start, stop):
    """An arrival: what is sent between these times comes at the second."""
    return lambda time: stop if start <= time < stop else time
