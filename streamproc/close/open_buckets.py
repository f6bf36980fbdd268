"""A shard's open buckets. Their partial counts wait in pages, so memory does not grow with a backlog.

Parts are filed as they come, unread. They are summed only when a bucket's pages pile up.
"""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np

from streamproc.count.tally import Tally
from streamproc.shuffle.messages import Part, encode
from streamproc.state.pages import Pages

MAX_FRESH_BYTES = 16 << 20
MAX_PAGES = 256
SPARE_BYTES = 8 << 20
_decode = msgspec.msgpack.Decoder(list[Part]).decode


class OpenBuckets:
    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._fresh: defaultdict[int, list[Part]] = defaultdict(list)
        self._fresh_bytes = 0
        self._filed: defaultdict[int, list[str]] = defaultdict(list)
        for name in pages.names("open"):
            self._filed[int(name.split("/")[1])].append(name)

    @property
    def is_full(self) -> bool:
        return self._fresh_bytes > MAX_FRESH_BYTES

    def buckets(self) -> set[int]:
        return self._fresh.keys() | self._filed.keys()

    def add(self, bucket: int, part: Part) -> None:
        self._fresh[bucket].append(part)
        self._fresh_bytes += part.size

    def take(self, bucket: int) -> Iterator[Part]:
        """Removes a bucket, a page at a time."""
        for name in self._filed.pop(bucket, []):
            yield from _decode(self._pages.read(name))
            self._pages.delete(name)
        yield from self._fresh.pop(bucket, [])

    def save(self) -> None:
        for bucket in list(self._fresh):
            sizes = list(map(self._pages.size, self._filed.get(bucket, ())))
            # The largest page is the last sum. Waiting for a multiple of it keeps the total work linear.
            piled_up = len(sizes) >= MAX_PAGES or sum(sizes) > SPARE_BYTES + 3 * max(sizes, default=0)
            parts = self._summed(bucket) if piled_up else self._fresh.pop(bucket)
            name = f"open/{bucket}/{self._pages.serial}"
            self._pages.write(name, encode(parts))
            self._filed[bucket].append(name)
        self._fresh_bytes = 0

    def _summed(self, bucket: int) -> list[Part]:
        tallies: defaultdict[tuple[int, int], Tally] = defaultdict(lambda: Tally(1))
        singles = []
        for part in self.take(bucket):
            if part.event_ids is None:
                cells = part.cells()
                tallies[part.side, part.lateness].add_cells(
                    cells._replace(buckets=np.full_like(cells.buckets, bucket))
                )
            else:
                singles.append(part)
        summed = [Part.of(cells, *kind) for kind, tally in tallies.items() for cells in tally.drain()]
        return summed + singles
