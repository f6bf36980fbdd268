"""Counts oversized input under a cap on memory, and prints what became of it. `test_limits` runs it."""

import json
import resource
import struct
import zlib

import cramjam
import lz4.frame
import psutil

from streamproc.decode.batches import HEADER
from tests.batches import CODECS, batch, resealed
from tests.oracle_rows import NEW_YEAR
from tests.simulation import DAY, EVENTS, App, value_of

MIB = 1 << 20
ROOM = 600 * MIB
GOOD = value_of(("ad-1", NEW_YEAR))


def bombs():
    """Each unpacks to 4 GiB or claims to, and is made without ever holding that much."""
    zeros, times = bytes(16 * MIB), 256
    deflate = zlib.compressobj(9, wbits=31)
    head = deflate.compress(zeros) + deflate.flush(zlib.Z_FULL_FLUSH)
    yield "gzip", head + (deflate.compress(zeros) + deflate.flush(zlib.Z_FULL_FLUSH)) * times
    yield "zstd", bytes(cramjam.zstd.compress(zeros)) * times
    frame = lz4.frame.compress(zeros, block_linked=False, store_size=False)
    yield "lz4", frame[:7] + frame[7:-4] * times + frame[-4:]
    yield "lz4", lz4.frame.LZ4FrameCompressor().begin(4 << 30) + frame[7:]
    block = bytes(cramjam.snappy.compress_raw(zeros))
    yield "snappy", b"\x82SNAPPY\0" + bytes(8) + (struct.pack(">i", len(block)) + block) * 8
    yield "snappy", b"\xff\xff\xff\xff\x0f" + block[4:]


def cases():
    """Each has a name and batches. They are made when needed."""

    def with_field(name, value, codec=0):
        return batch(0, [GOOD[:-1] + b',"%s":%s}' % (name, value)], codec=codec)

    yield "id at the limit", [with_field(b"ad_id", b'"%s"' % (b"x" * 1_024))]
    yield "id", [with_field(b"ad_id", b'"%s"' % (b"x" * MIB))]
    yield "nesting", [with_field(b"other", b"[" * 100_000 + b"]" * 100_000)]
    yield "endless nesting", [with_field(b"ad_id", b'{"a":' * MIB)]
    bulky = GOOD[:-1] + b',"ad_id":[%s0]}' % (b"{}," * 800_000)
    yield "bulky ids", [batch(0, [bulky] * 12, codec=CODECS["zstd"])]
    yield "value at the limit", [with_field(b"other", b'"%s"' % (b"x" * (8 * MIB - len(GOOD) - 11)))]
    yield "value", [with_field(b"other", b'"%s"' % (b"x" * 8 * MIB))]
    yield "many large values", [batch(0, [bytes(30 * MIB)], codec=CODECS["zstd"])] * 30
    for number, (codec, body) in enumerate(bombs()):
        yield f"{codec} bomb {number}", [resealed(batch(0, [GOOD]), body=body, attributes=CODECS[codec])]


class Forgetful(App):
    """Keeps only the reasons of dead letters, as a worker keeps nothing of what it has sent."""

    def commit(self, partition, task):
        super().commit(partition, task)
        self.letters = [(where, letter._replace(value=None)) for where, letter in self.letters]


def outcome(batches):
    app = Forgetful(1, 1, now=NEW_YEAR + DAY, shards=1)
    log = app.logs[EVENTS, 0]
    log.append([GOOD], codec=CODECS["gzip"])
    for data in batches:
        log.batches.append(struct.pack(">q", log.end) + data[8:])
        log.ends.append(log.end + HEADER.unpack_from(data)[-1])
    log.append([GOOD])
    return app.replay().total(EVENTS), [letter.reason for _, letter in app.letters]


if __name__ == "__main__":
    outcome([])
    cap = psutil.Process().memory_info().data + ROOM
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    print(json.dumps({name: outcome(batches) for name, batches in cases()}))
