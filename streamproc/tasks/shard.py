"""The second stage: one shard's partial counts, closed into rows.

- Buckets close in rising order, each once. Counts for a closed bucket join the earliest open one.
- All that the task knows is in its pages, and follows from the counts topic up to `read`. So rows,
  pages and position are committed together, or the task is dropped and opened again.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt

from streamproc.close.dedupe import Dedupe
from streamproc.close.watermark import Rule, Watermark
from streamproc.columns.kernel import Ints
from streamproc.columns.texts import Texts
from streamproc.count.tally import Cells, scaled_up
from streamproc.decode.batches import BadBatch, Chunk, read_records
from streamproc.errors import StateError
from streamproc.estimate.fleet import Estimates, Fleet
from streamproc.publish.rows import Rows
from streamproc.settings.records import Side
from streamproc.settings.worker import WorkerSettings
from streamproc.tasks import messages
from streamproc.tasks.ads import Ads
from streamproc.tasks.messages import LATE, LATE_AND_HELD, ON_TIME, SEED, Beat, Counts, Position
from streamproc.tasks.open_buckets import OpenBuckets
from streamproc.tasks.pages import Changes, Pages, Store
from streamproc.tasks.plan import ALL_TIME, Plan

_EXPIRY_SWEEPS = 90


class Progress(msgspec.Struct):
    closed: int = -1
    swept: int = -1
    """The bucket at which idle ads were last removed."""
    chain: dict[int, int | None] = {}
    finished: set[int] = set()
    pooled: list[float] | None = None
    watermark: Watermark = msgspec.field(default_factory=Watermark)


class _Closed(NamedTuple):
    bucket: int
    rows: Ints
    totals: Ints
    late: Ints
    estimates: Estimates
    held: bool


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
        self._sample_rates = [settings.fields(side).sample_rate for side in Side]
        fleet = Fleet(
            settings,
            bucket_seconds=settings.bucket,
            expiry_buckets=settings.expiry_buckets,
            event_share=self._sample_rates[Side.EVENTS],
        )
        if self.progress.pooled:
            fleet.pooled = np.array(self.progress.pooled)
        self.ads = Ads(pages, fleet, keep_latest=not plan.is_replay)
        self._open = OpenBuckets(pages)
        self._dedupe = Dedupe(settings.dedupe_window, settings.bucket)
        for name in pages.names("seen"):
            self._dedupe.seen[int(name.partition("/")[2])] = np.frombuffer(pages.read(name), "<i8")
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
        due, first, closed, rows = self._due, self._plan.first_bucket, list[_Closed](), 0
        for bucket in sorted(bucket for bucket in self._open.buckets() if bucket <= due):
            if closed and (rows >= enough_rows or closed[-1].bucket < first <= bucket):
                break
            if one := self._close(bucket):
                closed.append(one)
                rows += len(one.rows)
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
        stored, wanted = (
            set(self._pages.names("seen")),
            {f"seen/{b}": ids for b, ids in self._dedupe.seen.items()},
        )
        for name in stored - wanted.keys():
            self._pages.delete(name)
        for name in wanted.keys() - stored:
            self._pages.write(name, wanted[name].tobytes())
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

    def _file(self, counts: Counts) -> None:
        progress = self.progress
        if counts.start != (expected := progress.chain.get(counts.source)):
            raise StateError(
                f"counts of input partition {counts.source // 2} start at offset {counts.start}, not {expected}: "
                "the app's control or counts topic has lost records; start a new --app-id with --seed-counts"
            )
        progress.chain[counts.source] = counts.next
        if counts.done:
            progress.finished.add(counts.source)
        for total in counts.totals:
            progress.watermark.traffic.add(total.bucket, total.side, total.records)
        for part in counts.parts:
            if part.bucket <= progress.closed:
                part.lateness = LATE_AND_HELD if progress.watermark.is_held(part.bucket) else LATE
            self._open.add(max(part.bucket, progress.closed + 1), part)

    def _close(self, bucket: int) -> _Closed | None:
        found: list[tuple[int, int, Ints, Ints]] = []
        singles: list[tuple[int, Cells]] = []
        for part in self._open.take(bucket):
            cells = part.cells()
            if cells.event_ids is None:
                found.append((part.lateness, part.side, self.ads.index.rows(cells.keys), cells.counts))
            else:
                singles.append((part.lateness, cells))
        for lateness, cells in self._first_copies(bucket, singles):
            found.append((lateness, Side.EVENTS, self.ads.index.rows(cells.keys), cells.counts))

        active = np.zeros(len(self.ads), np.bool_)
        for _, _, rows, _ in found:
            active[rows] = True
        ads = np.flatnonzero(active)
        if not len(ads):
            return None
        place = np.empty(len(active), np.int32)
        place[ads] = np.arange(len(ads))
        # Sums of all counts, of the late ones, and of those that are late for a held bucket.
        sums = np.zeros((LATE_AND_HELD + 1, len(Side), len(ads)), np.int64)
        for lateness, side, rows, counts in found:
            for level in range(lateness + 1):
                np.add.at(sums[level, side], place[rows], counts)
        for side, rate in enumerate(self._sample_rates):
            if rate < 1 and bucket >= self._plan.first_bucket:
                sums[:, side] = scaled_up(sums[:, side], rate)

        held = self.progress.watermark.is_held(bucket)
        trusted = np.zeros_like(sums[ON_TIME]) if held else sums[ON_TIME] - sums[LATE_AND_HELD]
        return _Closed(bucket, ads, sums[ON_TIME], sums[LATE], self.ads.update(bucket, ads, *trusted), held)

    def _first_copies(self, bucket: int, singles: list[tuple[int, Cells]]) -> list[tuple[int, Cells]]:
        if not singles:
            return []
        singles.sort(key=lambda single: single[0])
        event_ids = np.concatenate([cells.event_ids for _, cells in singles if cells.event_ids is not None])
        firsts = self._dedupe.firsts(
            bucket, event_ids, np.concatenate([cells.counts for _, cells in singles])
        )
        self.outcomes["duplicate"] += len(firsts) - int(firsts.sum())
        masks = np.split(firsts, np.cumsum([len(cells.counts) for _, cells in singles])[:-1])
        return [(lateness, cells.take(mask)) for (lateness, cells), mask in zip(singles, masks, strict=True)]

    def _rows(self, closed: list[_Closed]) -> Rows:
        buckets, ads, totals, late, estimates, held = zip(*closed, strict=True)
        sizes = list(map(len, ads))
        rate, lower, upper, forgetting = zip(*estimates, strict=True)
        rows = Rows(
            keys=self.ads.index.keys.take(_joined(ads)),
            starts=np.repeat(np.array(buckets) * self._settings.bucket, sizes),
            counts=_joined(totals),
            late=_joined(late),
            estimates=Estimates(
                _joined(rate),
                _joined(lower),
                _joined(upper),
                None if forgetting[0] is None else _joined(forgetting),
            ),
            held=np.repeat(held, sizes),
            seeded=buckets[0] < self._plan.first_bucket,
        )
        if not rows.seeded:
            late_impressions, late_events = rows.late.sum(axis=1).tolist()
            self.outcomes.update(
                rows=len(rows),
                held=int(rows.held.sum()),
                late_impressions=late_impressions,
                late_events=late_events,
            )
        return rows


def _joined(columns: Sequence[npt.NDArray[Any]]) -> npt.NDArray[Any]:
    return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=-1)
