"""The real tasks of both stages on a fake clock, with logs and tables in memory.

`App` does what a worker does, in the same order: every checkpoint interval it feeds each count task,
commits it and sends its report; shards read the counts and publish what is due. Only what a checkpoint
commits outlives `restart`. Times are seconds since the epoch, and nothing here is random.
"""

import heapq
import json
from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import count

from streamproc.decode.batches import read_chunk
from streamproc.decode.decoder import Decoder
from streamproc.offline.history import span_of
from streamproc.publish.routing import Destination, fallback, row_batches, tombstones
from streamproc.settings.worker import WorkerSettings
from streamproc.shuffle.messages import Beat, encode, source_of
from streamproc.tasks.count import CountTask
from streamproc.tasks.plan import Plan, fixed_settings, inputs
from streamproc.tasks.shard import ShardTask
from streamproc.worker.duties import report_interval
from streamproc.worker.seed import seed_messages
from tests.batches import batch, unframed
from tests.oracle_rows import HOUR, NEW_YEAR, iso

IMPRESSIONS, EVENTS = "impressions", "events"
MINUTE, DAY, WEEK = 60, 24 * HOUR, 168 * HOUR
EVERYTHING = 2**31


def value_of(record):
    """A record is (ad, time in seconds), a JSON object, or the value itself."""
    if isinstance(record, tuple):
        record = {"ad_id": record[0], "timestamp": int(record[1] * 1_000)}
    return json.dumps(record).encode() if isinstance(record, dict) else record


class Log:
    def __init__(self):
        self.batches, self.ends = [], []

    @property
    def end(self):
        return self.ends[-1] if self.ends else 0

    def append(self, values, **options):
        self.batches.append(batch(self.end, values, **options))
        self.ends.append(self.end + len(values))

    def fetch(self, offset, batches=EVERYTHING):
        first = bisect_right(self.ends, offset)
        return read_chunk(b"".join(self.batches[first : first + batches]), offset)


class App:
    """Tests may set these, each a function of a partition, (topic, number):

    - `speed`: how many batches it yields in one step. With 0, its end is known but its records are not.
    - `is_down`: whether its task is not running.
    """

    def __init__(self, impressions=2, events=2, *, now=NEW_YEAR, limit=900_000, **options):
        self.settings = WorkerSettings(**options)
        self.now, self.limit = now, limit
        widths = dict(zip(inputs(self.settings), (impressions, events), strict=False))
        self.logs = {(topic, n): Log() for topic, width in widths.items() for n in range(width)}
        self.speed, self.is_down = lambda partition: EVERYTHING, lambda partition: False
        self._coming, self._serial = [], count()

        # What has been committed.
        self.plan, self.positions = None, {}
        self.counts = [Log() for _ in range(self.settings.shards)]
        self.tables = [{} for _ in self.counts]
        self.rows, self.latest, self.letters, self.outcomes = [], {}, [], Counter()
        self.published_at, self.changelog_bytes = {}, 0
        self._unsent = defaultdict(list)  # Committed too: they are put in one batch only to save time.
        self.restart()

    def send(self, topic, number, records, at=None, **options):
        """One batch, which reaches the broker at the time `at`."""
        values = list(map(value_of, records))
        if at is None:
            self.logs.setdefault((topic, number), Log()).append(values, **options)
        else:
            heapq.heappush(self._coming, (at, next(self._serial), topic, number, values, options))

    def spread(self, topic, records, size=50, arrival=lambda time: None):
        """Batches for each partition in turn. `arrival` is given the time of a batch's last record."""
        width = sum(partition[0] == topic for partition in self.logs)
        for turn, first in enumerate(range(0, len(records), size)):
            some = records[first : first + size]
            self.send(
                topic, turn % width, some, arrival(some[-1][1]) if isinstance(some[-1], tuple) else None
            )

    def restart(self, partitions=None, **options):
        """Drops the memory of these tasks, or of all. Shards go by their number."""
        if partitions is None:
            self.counting, self.shards, self._reported = {}, {}, 0
        for partition in partitions or ():
            self.counting.pop(partition, None)
            self.shards.pop(partition, None)
        if options:
            given = {name: getattr(self.settings, name) for name in self.settings.model_fields_set}
            self.settings = WorkerSettings(**given | options)
            self.plan.check(self.settings)

    def stay_down(self, seconds):
        self.restart()
        self.now += seconds

    def run(self, seconds=None, *, until=None, shards_every=1):
        """Shards that read only at every so many steps make long runs cheaper."""
        until = self.now + seconds if until is None else until
        for step in count(1):
            if self.now >= until:
                break
            self.count_step()
            if step % shards_every == 0:
                self.shard_step()
            self.now += self.settings.checkpoint_interval
        self.shard_step()
        return self

    def replay(self, each_step=lambda: None):
        self._deliver()
        self.create(replay=True)
        while not all((p := self.positions.get(shard)) and p.done for shard in range(len(self.counts))):
            self.count_step()
            self.shard_step()
            each_step()
            self.now += self.settings.checkpoint_interval
        return self

    def replayed(self):
        """The rows of a replay of the same logs, by another app."""
        given = {name: getattr(self.settings, name) for name in self.settings.model_fields_set}
        other = App(now=self.now, **given)
        other.logs = self.logs
        return other.replay().rows

    def delay(self, start):
        """Seconds from the end of a bucket's grace to its last row."""
        return self.published_at[iso(start)] - (start + self.settings.bucket + self.settings.grace)

    def total(self, column):
        return sum(row[column] for row in self.rows)

    @property
    def late(self):
        return self.total("late_impressions") + self.total("late_events")

    def create(self, replay=False):
        settings, span = self.settings, span_of(self.settings, self.settings.bucket)
        ends = {self._source(partition): log.end for partition, log in self.logs.items()}
        self.plan = Plan(
            instance="simulated",
            created=self.now,
            settings=fixed_settings(settings, replay),
            output_topic=settings.output_topic,
            first_bucket=max(span.start, 0),
            stop_bucket=span.stop,
            starts=dict.fromkeys(ends, 0),
            ends=ends if replay else None,
        )
        for shard, message in seed_messages(settings, self.plan.first_bucket, self.limit):
            self._unsent[shard].append(message)

    def count_step(self):
        self._deliver()
        if not self.plan:
            self.create()
        reports = []
        for partition, log in self.logs.items():
            if self.is_down(partition):
                self.counting.pop(partition, None)
                continue
            task = self.feed(partition)
            task.settle(self.now)
            reports.append(task.report(self.now, log.end))
            self.commit(partition, task)
        is_lively = any(report.clock is not None for report in reports)
        if not self.plan.is_replay and (
            is_lively or self.now - self._reported >= report_interval(self.settings)
        ):
            self._reported, beat = self.now, encode(Beat(len(self.logs), reports))
            for shard in range(len(self.counts)):
                self._unsent[shard].append(beat)

    def feed(self, partition):
        """Reads one fetch, and commits only if the task fills up."""
        if partition not in self.counting:
            decoder = Decoder(inputs(self.settings)[partition[0]])
            source, position = self._source(partition), self.positions.get(partition)
            self.counting[partition] = CountTask(
                self.settings, self.plan, source, decoder, position, self.now
            )
        task, log = self.counting[partition], self.logs[partition]
        if task.read < log.end:
            chunk = log.fetch(task.read, self.speed(partition))
            while task.wants_input and task.read < chunk.next:
                task.add(chunk, self.now)
                if task.is_full:
                    self.commit(partition, task)
        return task

    def shard_step(self):
        self.flush()
        for shard, log in enumerate(self.counts):
            task = self.shard(shard)
            if task.read < log.end and not task.done:
                task.add(log.fetch(task.read))
            while task.is_due or task.is_full:
                self.checkpoint(shard)

    def flush(self):
        for shard, unsent in self._unsent.items():
            assert max(map(len, unsent)) <= self.limit
            self.counts[shard].append(unsent)
        self._unsent.clear()

    def shard(self, shard):
        if shard not in self.shards:
            position = self.positions.get(shard)
            self.shards[shard] = ShardTask(self.settings, self.plan, self.tables[shard], position, self.limit)
        return self.shards[shard]

    def checkpoint(self, shard, enough_rows=16_384):
        task, table = self.shard(shard), self.tables[shard]
        output, batches = Destination("output", 3, self.limit), []
        latest = Destination("latest", 2, self.limit) if self.settings.latest_topic else None
        if task.is_due:
            if rows := task.close(enough_rows):
                batches += row_batches(rows, slice(None), output, latest)
            expired = task.expire()
            if latest and (len(task.ads) or len(expired)):
                start = task.progress.closed * self.settings.bucket
                batches += tombstones(expired, latest)
                batches += fallback(task.ads.fleet.fallback(), start, latest)
        for key, piece in task.checkpoint():
            self.changelog_bytes += len(key) + len(piece or b"")
            if piece is None:
                del table[key]
            else:
                assert len(piece) <= self.limit
                table[key] = piece
        self.positions[shard] = task.position
        self.outcomes.update(task.outcomes)
        task.outcomes.clear()
        for topic, _, framed in batches:
            for key, value in unframed(framed):
                row = value and json.loads(value)
                if topic == "latest":
                    self.latest[key.decode()] = row
                else:
                    assert key.decode() == row["ad_id"]
                    self.rows.append(row)
                    self.published_at[row["bucket_start"]] = self.now

    def commit(self, partition, task):
        if task.has_news:
            checkpoint = task.checkpoint(self.limit)
            for shard, message in checkpoint.messages:
                self._unsent[shard].append(message)
            self.positions[partition] = checkpoint.position
            self.letters += [(partition, letter) for letter in checkpoint.letters]
            self.outcomes.update(checkpoint.outcomes)

    def _deliver(self):
        while self._coming and self._coming[0][0] <= self.now:
            _, _, topic, number, values, options = heapq.heappop(self._coming)
            self.send(topic, number, values, **options)

    def _source(self, partition):
        return source_of(list(inputs(self.settings)).index(partition[0]), partition[1])


def by_key(rows):
    return sorted(rows, key=lambda row: (row["bucket_start"], row.get("campaign_id"), row["ad_id"]))


def assert_once_and_in_order(rows):
    last = {}
    for row in rows:
        ad = row.get("campaign_id"), row["ad_id"]
        assert row["bucket_start"] > last.get(ad, ""), f"twice or out of order: {row}"
        last[ad] = row["bucket_start"]
