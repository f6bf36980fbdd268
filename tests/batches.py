"""Kafka's bytes, built and read by aiokafka, for tests that need no broker."""

import struct
from functools import partial

from aiokafka.record.default_records import DefaultRecordBatchBuilder, _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint_py
from google_crc32c import value as crc32c

from streamproc.decode.batches import read_chunk
from streamproc.decode.records import Records, read_records
from streamproc.kafka.private.batch import FramedBatch

CODECS = {"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
HEADER_BYTES = 61


def batch(base, values, *, keys=None, deltas=None, times=None, headers=(), codec=0, producer=-1):
    """One record batch as a broker would send it. One with a `producer` is transactional."""
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, 0, 0, 2**30)
    for row, value in enumerate(values):
        delta, time, key = deltas[row] if deltas else row, times[row] if times else 0, keys and keys[row]
        builder.append(delta, time, key, value, list(headers))
    return struct.pack(">q", base) + bytes(builder.build())[8:]


def resealed(data, *, body=None, attributes=None):
    """A changed batch, with its length and checksum made to fit."""
    data = bytearray(data)
    if body is not None:
        data[HEADER_BYTES:] = body
    if attributes is not None:
        struct.pack_into(">h", data, 21, attributes)
    struct.pack_into(">i", data, 8, len(data) - 12)
    struct.pack_into(">I", data, 17, crc32c(bytes(data[21:])))
    return bytes(data)


def marker(offset, producer, commit):
    plain = batch(offset, [bytes(6)], keys=[struct.pack(">hh", 0, commit)], producer=producer)
    return resealed(plain, attributes=0x30)


def theirs(data, safely=False):
    """(offset, timestamp, key, value) of each record, by aiokafka's reader.

    `safely` reads one batch in pure Python, since damaged bytes can crash its compiled code.
    """
    if safely:
        reader = _DefaultRecordBatchPy(data)
        # The compiled function is bound as this method's default argument.
        reader._read_msg = partial(reader._read_msg, decode_varint=decode_varint_py)
        return [(r.offset, r.timestamp, r.key, r.value) for r in reader]
    found, records = [], MemoryRecords(bytes(data))
    while records.has_next():
        found += [(r.offset, r.timestamp, r.key, r.value) for r in records.next_batch()]
    return found


def ours(data, start=0, stop=2**62, aborted=()):
    """The same by our reader, with a `BadBatch` in place of records that it refuses."""
    found = []
    for piece in read_records(read_chunk(data, start, aborted), start, stop):
        if isinstance(piece, Records):
            offsets, times = piece.offsets.tolist(), piece.timestamps.tolist()
            found += [(offsets[i], times[i], piece.keys[i], piece.values[i]) for i in range(len(offsets))]
        else:
            found.append(piece)
    return found


def unframed(framed):
    """(key, value) of each record that `frame` laid out, by aiokafka's reader."""
    return [record[2:] for record in theirs(FramedBatch(framed, transactional=False)._build())]
