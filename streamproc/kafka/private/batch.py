"""A batch whose records are framed already. aiokafka's own builder takes a Python call for each."""

import time

import google_crc32c

from streamproc.decode.batches import CHECKED_FROM, HEADER, TRANSACTIONAL
from streamproc.decode.codecs import LZ4
from streamproc.publish.framing import Framed


class FramedBatch:
    """Stands in for `aiokafka.producer.message_accumulator.BatchBuilder` in `send_batch`."""

    def __init__(self, framed: Framed, transactional: bool) -> None:
        self._framed = framed
        self._attributes = LZ4 | (TRANSACTIONAL if transactional else 0)
        self._producer = (-1, -1, -1)
        # The time of writing, not the bucket's, or retention would at once remove replayed history.
        self._time = int(time.time() * 1_000)

    def _set_producer_state(self, producer_id: int, epoch: int, sequence: int) -> None:
        self._producer = producer_id, epoch, sequence

    def to_bytes(self) -> bytes:
        count, body = self._framed
        checked = self._attributes, count - 1, self._time, self._time, *self._producer, count
        checksum = google_crc32c.extend(
            google_crc32c.value(HEADER.pack(0, 0, 0, 0, 0, *checked)[CHECKED_FROM:]), body
        )
        return HEADER.pack(0, self.size() - 12, -1, 2, checksum, *checked) + body

    _build = to_bytes

    def record_count(self) -> int:
        return self._framed.records

    def size(self) -> int:
        return HEADER.size + len(self._framed.body)

    def close(self) -> None:
        """It is closed from the start."""

    def closed(self) -> bool:
        return True

    def append(self, **record: object) -> None:
        """None tells the producer that the batch is full."""
