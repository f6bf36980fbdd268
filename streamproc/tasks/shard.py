"""The second stage: one shard's partial counts, closed into rows.

- Buckets close in rising order, each once. Counts for a closed bucket join the earliest open one.
- All that the task knows is in its pages, and follows from the counts topic up to `read`. So rows,
  pages and position are committed together, or the task is dropped and opened again.
"""

from collections import Counter

import msgspec
import numpy as np

from streamproc.close.open_buckets import OpenBuckets
from streamproc.close.rule import Rule
from streamproc.close.totals import Adder
from streamproc.close.watermark import Watermark
from streamproc.columns.texts import Texts
from streamproc.decode.batches import Chunk
from streamproc.decode.records import BadBatch, read_records
from streamproc.errors import StateError
from streamproc.estimate.ads import Ads
from streamproc.estimate.fleet import Fleet
from streamproc.publish.rows import Closed, Rows
from streamproc.settings.records import Side
from streamproc.settings.worker import WorkerSettings
from streamproc.shuffle import messages
from streamproc.shuffle.messages import LATE, LATE_AND_HELD, SEED, Beat, Counts
from streamproc.state.pages import Changes, Pages, Store
from streamproc.tasks.plan import ALL_TIME, Plan, Position

_EXPIRY_SWEEPS = 90


class Progress(msgspec.Struct):
    closed: int = -1
    swept: int = -1
    """The bucket at which idle ads were last removed."""
    chain: dict[int, int | None] = {}
    finished: set[int] = set()
    pooled: list[float] | None = None
    watermark: Watermark = msgspec.field(default_factory=Watermark)


class ShardTask:
    def __init__(
        self, settings: WorkerSettings, plan: Plan, store: Store, position: Position | None, piece_bytes: int
    ) -> None:
        self._settings, self._plan = settings, plan
        self._rule = Rule(*(getattr(settings, name) for name in Rule._fields))
        self.position = position or Position(0)
        self.read = self.position.next
        self._pages = pages = Pages(store, plan.instance, self.position.serial, piece_bytes)
        self.progress = (
            msgspec.msgpack.decode(pages.read("progress"), type=Progress) if position else Progress()
        )
        fleet = Fleet(
            settings,
            bucket_seconds=settings.bucket,
            expiry_buckets=settings.expiry_buckets,
            event_share=settings.fields(Side.EVENTS).sample_rate,
        )
        if self.progress.pooled:
            fleet.pooled = np.array(self.progress.pooled)
        self.ads = Ads(pages, fleet, keep_latest=not plan.is_replay)
        self._open = OpenBuckets(pages)
        self._adder = Adder(settings, plan.first_bucket, pages)
        self.outcomes: Counter[str] = Counter()

    @property
    def done(self) -> bool:
        return self.position.done

    @property
    def is_full(self) -> bool:
        return self._open.is_full

    @property
    def open_buckets(self) -> int:
        return len(self._open.buckets())

    @property
    def is_due(self) -> bool:
        """Whether `close` has work, which in a replay includes finding that there is none left."""
        return not self.done and self._due > self.progress.closed

    def add(self, chunk: Chunk) -> None:
        for piece in read_records(chunk, self.read):
            if isinstance(piece, BadBatch):
                raise StateError(f"the counts topic is damaged at offset {piece.offset}: {piece.reason}")
            for row, offset in enumerate(piece.offsets.tolist()):
                try:
                    message = messages.decode_message(piece.values[row] or b"")
                except ValueError:
                    raise StateError(f"the counts topic has a foreign record at offset {offset}") from None
                if isinstance(message, Beat):
                    self.progress.watermark.hear(self._rule, message.reports, message.partitions)
                else:
                    self._file(message)
        self.read = max(self.read, chunk.next)

    def close(self, enough_rows: int) -> Rows | None:
        """Closes due buckets until it has enough rows. None if no due bucket has any."""
        due, first, closed, rows = self._due, self._plan.first_bucket, list[Closed](), 0
        for bucket in sorted(bucket for bucket in self._open.buckets() if bucket <= due):
            if closed and (rows >= enough_rows or closed[-1].totals.bucket < first <= bucket):
                break
            held = self.progress.watermark.outages.is_held(bucket)
            parts = self._open.take(bucket)
            if totals := self._adder.totals(bucket, parts, held, self.ads.index, self.outcomes):
                closed.append(Closed(totals, self.ads.update(bucket, totals.ads, *totals.trusted)))
                rows += len(totals.ads)
            self.progress.closed = bucket
        else:
            if not self._plan.is_replay:
                self.progress.closed = max(self.progress.closed, due)
        return self._rows(closed) if closed else None

    def expire(self) -> Texts:
        """Removes idle ads, and returns their keys. Whenever it runs, rates come out the same."""
        progress, expiry = self.progress, self._settings.expiry_buckets
        if progress.closed - progress.swept < max(expiry // _EXPIRY_SWEEPS, 1):
            return Texts.of([])
        progress.swept = progress.closed
        return self.ads.expire(last_seen_before=progress.closed + 1 - expiry)

    def checkpoint(self) -> Changes:
        """The pages to commit with the rows closed since the last call, and with `position`."""
        self._open.save()
        self.ads.save()
        self._adder.save()
        self.progress.pooled = self.ads.fleet.pooled.tolist()
        self._pages.write("progress", messages.encode(self.progress))
        changes = self._pages.changes()
        self.position = Position(
            self.read, self._pages.serial, self._due == ALL_TIME and not self._open.buckets()
        )
        return changes

    @property
    def _due(self) -> int:
        progress, plan = self.progress, self._plan
        if plan.ends is not None:
            return ALL_TIME if progress.finished >= plan.ends.keys() else -1
        return max(progress.watermark.due, plan.first_bucket - 1 if SEED in progress.finished else -1)

    def _rows(self, closed: list[Closed]) -> Rows:
        """The buckets are all of the seed, or none is."""
        seeded = closed[0].totals.bucket < self._plan.first_bucket
        rows = Rows.of(closed, self.ads.index.keys, self._settings.bucket, seeded)
        if not seeded:
            late_impressions, late_events = rows.late.sum(axis=1).tolist()
            self.outcomes.update(
                rows=len(rows),
                held=int(rows.held.sum()),
                late_impressions=late_impressions,
                late_events=late_events,
            )
        return rows

    def _file(self, counts: Counts) -> None:
        progress = self.progress
        if counts.start != (expected := progress.chain.get(counts.source)):
            raise StateError(
                f"counts of input partition {counts.source // 2} start at offset {counts.start}, "
                f"not {expected}: the app's control or counts topic has lost records; "
                "start a new --app-id with --seed-counts"
            )
        progress.chain[counts.source] = counts.next
        if counts.done:
            progress.finished.add(counts.source)
        for total in counts.totals:
            progress.watermark.sources.wake(counts.source)
            progress.watermark.outages.traffic.add(total.bucket, total.side, total.records)
        for part in counts.parts:
            if part.bucket <= progress.closed:
                part.lateness = LATE_AND_HELD if progress.watermark.outages.is_held(part.bucket) else LATE
            self._open.add(max(part.bucket, progress.closed + 1), part)
