"""The first stage: one input partition's records, summed by ad and bucket.

Offsets always stand in this order: committed <= accepted <= read. Records between the last two are in
doubt (see `DeadShare`). A checkpoint covers exactly the records between the first two, each of which
is in its counts, is one of its dead letters, or is tallied as skipped.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamproc.columns.arrays import grouped
from streamproc.columns.kernel import Ints
from streamproc.count.clock import RECENT, VOTES, Clock, Report
from streamproc.count.dead_share import DeadShare
from streamproc.count.tally import Cells, Tally
from streamproc.decode.batches import Chunk
from streamproc.decode.decoder import Decoded, Decoder
from streamproc.decode.records import BadBatch, Records, read_records
from streamproc.decode.selector import Observations
from streamproc.settings.records import Side
from streamproc.settings.worker import WorkerSettings
from streamproc.shuffle.messages import Counts, Part, Total, chained, parts_by_shard
from streamproc.tasks.plan import ALL_TIME, Plan, Position

MAX_PIECES = 24
"""A chunk may unpack to a thousand times its size, and one call must stay short."""
MAX_CELLS = 1 << 19
MAX_LETTER_BYTES = 16 << 20
MAX_DOUBTFUL_BYTES = 128 << 20
MAX_PIECE_BYTES = 8 << 20
_LETTER_OVERHEAD = 300
_RECORD_OVERHEAD = 100


class Letter(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    reason: str

    @property
    def size(self) -> int:
        return len(self.key or b"") + len(self.value or b"") + _LETTER_OVERHEAD


class Checkpoint(NamedTuple):
    position: Position
    messages: list[tuple[int, bytes]]
    """For the counts topic, each with its shard."""
    letters: list[Letter]
    outcomes: Counter[str]


class _Piece(NamedTuple):
    offsets: Ints
    batch_ends: Ints
    decoded: Decoded
    letters: list[Letter]
    now: float

    @property
    def size(self) -> int:
        return len(self.offsets) * _RECORD_OVERHEAD + sum(letter.size for letter in self.letters)


def _bounded(pieces: Iterable[Records | BadBatch]) -> Iterator[Records | BadBatch]:
    """Decoded values take many times their size, and one small batch may unpack to very many."""
    for piece in pieces:
        if isinstance(piece, BadBatch) or (
            len(piece.values.data) + len(piece.offsets) * _RECORD_OVERHEAD <= MAX_PIECE_BYTES
        ):
            yield piece
        else:
            sizes = piece.values.lengths + _RECORD_OVERHEAD
            cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // (MAX_PIECE_BYTES // 4))) + 1
            yield from (piece.take(slice(*rows)) for rows in pairwise([0, *cuts.tolist(), None]))


class CountTask:
    def __init__(
        self,
        settings: WorkerSettings,
        plan: Plan,
        source: int,
        decoder: Decoder,
        position: Position | None,
        now: float,
    ) -> None:
        self._settings, self._plan, self.source, self._decoder = settings, plan, source, decoder
        self.committed = position.next if position else None
        self.read = self._accepted = position.next if position else plan.starts.get(source, 0)
        self.end = ALL_TIME if plan.ends is None else plan.ends.get(source, 0)
        # A replay leaves alone a partition that was added after it began.
        self.done = bool(position and position.done) or (plan.is_replay and source not in plan.starts)
        span = range(plan.first_bucket, plan.stop_bucket)
        self._tallies = {side: Tally(settings.bucket, span) for side in Side}
        self._dead_share = DeadShare(settings.max_dead_share)
        self._doubtful: list[_Piece] = []
        self._letters: list[Letter] = []
        self._letter_bytes = 0
        self._outcomes: Counter[str] = Counter()
        self._longest_gap = max(5, 2.5 * settings.checkpoint_interval)
        self._clock = Clock(
            source, now, idle_after=settings.idle_after, grace=settings.grace, longest_gap=self._longest_gap
        )
        self._last_end: tuple[float, int] | None = None

    @property
    def stopped_by(self) -> Letter | None:
        """The first record of a bad run that is past the limit."""
        if not self._dead_share.exceeded:
            return None
        return next(x for piece in self._doubtful for x in piece.letters if x.offset >= self._accepted)

    @property
    def wants_input(self) -> bool:
        return self.read < self.end and not self._dead_share.exceeded

    @property
    def has_news(self) -> bool:
        return not self.done and (self._accepted != self.committed or self._accepted >= self.end)

    @property
    def is_full(self) -> bool:
        return sum(map(len, self._tallies.values())) > MAX_CELLS or self._letter_bytes > MAX_LETTER_BYTES

    def add(self, chunk: Chunk, now: float) -> None:
        """Count a chunk from `read` on. It may stop early: checkpoint if full, and pass the chunk again."""
        for number, piece in enumerate(_bounded(read_records(chunk, self.read, self.end)), 1):
            if isinstance(piece, BadBatch):
                self._add_bad_batch(piece, now)
            else:
                self._add_records(piece, now)
            self._accept()
            if sum(doubtful.size for doubtful in self._doubtful) > MAX_DOUBTFUL_BYTES:
                # They become dead letters, which lose nothing, and still count towards the limit.
                self._dead_share.settle(now, at_end=True)
                self._accept()
            if self.is_full or not self.wants_input or number == MAX_PIECES:
                return
        self.skip_to(chunk.next)

    def skip_to(self, offset: int) -> None:
        self.read = max(self.read, min(offset, self.end))
        self._accept()

    def report(self, now: float, end_offset: int | None) -> Report:
        """`end_offset` is the partition's high watermark, if a recent fetch has shown it."""
        before, self._last_end = self._last_end, None if end_offset is None else (now, end_offset)
        # A busy partition always has a few records on their way, so the end at the last report will do.
        if end_offset is not None and before and 0 <= now - before[0] <= self._longest_gap:
            end_offset = min(end_offset, before[1])
        return self._clock.report(now, end_offset is not None and self._accepted >= end_offset)

    def settle(self, now: float) -> None:
        self._dead_share.settle(now, at_end=self.read >= self.end)
        self._accept()

    def checkpoint(self, message_bytes: int) -> Checkpoint:
        """What to commit. The task counts it as committed: drop the task if that fails."""
        finished = self._accepted >= self.end
        shards = self._settings.shards
        parts: list[list[Part]] = [[] for _ in range(shards)]
        totals: list[Total] = []
        for side, cells in self.drain():
            for shard, part in parts_by_shard(cells, side, shards, message_bytes):
                parts[shard].append(part)
            if not self._plan.is_replay:
                # A pre-aggregated record is one sign of life, however many it stands for.
                weights = cells.counts.clip(max=1) if self._settings.fields(side).count else cells.counts
                totals += [Total(b, side, int(weights[rows].sum())) for b, rows in grouped(cells.buckets)]
        last = Counts(self.source, self.committed, self._accepted, finished, [], [])
        messages = [
            (shard, message)
            for shard in range(shards)
            for message in chained(last, (*parts[shard], *totals), message_bytes)
        ]
        self.committed, self.done = self._accepted, finished
        if finished:
            self._tallies.clear()  # They keep room for more.
        return Checkpoint(Position(self._accepted, done=finished), messages, *self.drain_letters())

    def drain(self) -> Iterator[tuple[Side, Cells]]:
        return ((side, cells) for side, tally in self._tallies.items() for cells in tally.drain())

    def drain_letters(self) -> tuple[list[Letter], Counter[str]]:
        """The dead letters since the last call, and how many records met each outcome."""
        drained = self._letters, self._outcomes
        self._letters, self._outcomes, self._letter_bytes = [], Counter(), 0
        return drained

    def _add_records(self, records: Records, now: float) -> None:
        # A replay judges "a day ahead" by its start, so that resuming it changes nothing.
        today = self._plan.created if self._plan.is_replay else now
        decoded = self._decoder.decode(records.values, today, records.keys, records.timestamps)
        places = sorted(decoded.rejects)
        letters = [
            Letter(int(records.offsets[i]), records.keys[i], records.values[i], decoded.rejects[i])
            for i in places
        ]
        dead = ((place, letter.offset, 1) for place, letter in zip(places, letters, strict=True))
        self._doubtful.append(_Piece(records.offsets, records.batch_ends, decoded, letters, now))
        self._dead_share.note(now, len(records.offsets), dead)
        self.read = int(records.offsets[-1]) + 1

    def _add_bad_batch(self, batch: BadBatch, now: float) -> None:
        offset, size = max(batch.offset, self.read), max(batch.records, 1)
        nothing = Decoded({}, {}, np.zeros(0, np.int64))
        letters = [Letter(offset, None, batch.body, batch.reason)]
        self._doubtful.append(_Piece(np.array([offset]), np.array([batch.next]), nothing, letters, now))
        self._dead_share.note(now, size, [(0, offset, size)])
        self.read = min(batch.next, self.end)

    def _accept(self) -> None:
        doubt_from = self._dead_share.doubt_from
        start, stop = self._accepted, self.read if doubt_from is None else doubt_from
        if start < stop:
            for piece in self._doubtful:
                self._count(piece, start, stop)
            self._doubtful = [piece for piece in self._doubtful if piece.offsets[-1] >= stop]
            self._accepted = stop

    def _count(self, piece: _Piece, start: int, stop: int) -> None:
        first, last = np.searchsorted(piece.offsets, (start, stop)).tolist()
        letters = [letter for letter in piece.letters if start <= letter.offset < stop]
        self._letters += letters
        self._letter_bytes += sum(letter.size for letter in letters)
        counted, inside = np.zeros((2, len(piece.offsets)), np.bool_)
        for side, every in piece.decoded.seen.items():
            seen = every.take(slice(*np.searchsorted(every.places, (first, last))))
            if len(seen.places):
                counted[seen.places] = True
                inside[self._tally(side, seen)] = True
                lasts = np.searchsorted(
                    seen.places, np.searchsorted(piece.offsets, piece.batch_ends[-VOTES - 1 :])
                )
                votes = seen.times[np.unique(lasts[lasts > 0]) - 1]
                self._clock.hear(piece.now, side, votes.tolist(), seen.times[-RECENT:].tolist())
        good, kept = int(np.count_nonzero(counted)), int(np.count_nonzero(inside))
        tombstones = int(np.diff(np.searchsorted(piece.decoded.tombstones, (first, last)))[0])
        self._outcomes.update(
            counted=kept,
            outside=good - kept,
            dead=len(letters),
            tombstone=tombstones,
            filtered=last - first - good - tombstones - len(letters),
        )

    def _tally(self, side: Side, seen: Observations) -> Ints:
        """Returns the places of the records within the plan's buckets."""
        if not self._tallies[side].add(seen):
            return seen.places
        buckets = seen.times // self._settings.bucket
        return seen.places[(buckets >= self._plan.first_bucket) & (buckets < self._plan.stop_bucket)]
