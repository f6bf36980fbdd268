"""Kafka's compression codecs, with a limit on what a batch may unpack to."""

import threading

import cramjam
import lz4.frame
import numpy as np

from streamproc.columns.kernel import Bytes

NONE, GZIP, SNAPPY, LZ4, ZSTD = range(5)
MAX_BATCH_BYTES = 64 << 20
_TOO_LARGE = f"it is damaged, or unpacks to more than {MAX_BATCH_BYTES >> 20} MiB"
_LZ4_STEP = 1 << 20
_JAVA_SNAPPY = b"\x82SNAPPY\0"
_per_thread = threading.local()


class Unpacker:
    def __init__(self) -> None:
        self._lz4 = lz4.frame.create_decompression_context()

    def unpack(self, codec: int, body: memoryview) -> bytes | memoryview:
        """Raises ValueError if the body is damaged or too large."""
        if codec == LZ4:
            return self._from_lz4(body)
        if codec == NONE:
            return body
        if codec > ZSTD:
            raise ValueError(f"its codec, number {codec}, is unknown")
        if not hasattr(_per_thread, "room"):
            # Untouched pages of this take no memory.
            _per_thread.room = np.empty(MAX_BATCH_BYTES, np.uint8)
        room: Bytes = _per_thread.room
        try:
            if codec == SNAPPY:
                size = _snappy_into(body, room)
            else:
                size = (cramjam.gzip if codec == GZIP else cramjam.zstd).decompress_into(body, room)
        except (cramjam.DecompressionError, OSError):
            raise ValueError(_TOO_LARGE) from None
        return room[:size].tobytes()

    def _from_lz4(self, body: memoryview) -> bytes:
        """This library starts a frame five times as fast as cramjam, which tells on small batches."""
        try:
            plain: bytes
            plain, used, whole = lz4.frame.decompress_chunk(self._lz4, body, _LZ4_STEP)
            if whole:
                return plain
            parts = bytearray(plain)
            while (plain or used) and not whole and len(parts) <= MAX_BATCH_BYTES:
                body = body[used:]
                plain, used, whole = lz4.frame.decompress_chunk(self._lz4, body, _LZ4_STEP)
                parts += plain
            if whole and len(parts) <= MAX_BATCH_BYTES:
                return bytes(parts)
        except RuntimeError:
            pass
        self._lz4 = lz4.frame.create_decompression_context()
        raise ValueError(_TOO_LARGE)


def _snappy_into(body: memoryview, room: Bytes) -> int:
    """librdkafka sends one raw block; Java, a 16-byte header and blocks that each follow their length."""
    if body[:8] != _JAVA_SNAPPY:
        return cramjam.snappy.decompress_raw_into(body, room.data)
    position, size = 16, 0
    while position < len(body):
        end = position + 4 + int.from_bytes(body[position : position + 4])
        size += cramjam.snappy.decompress_raw_into(body[position + 4 : end], room[size:].data)
        position = end
    return size
