"""Which shard an ad belongs to, and which partition a key: both by the Java client's murmur2.

Stored state depends on this hash. It must never change.
"""

import numpy as np

from streamproc.columns.kernel import Bytes, Ints, at, bare_kernel
from streamproc.columns.keys import split_keys
from streamproc.columns.texts import Texts


def partitions_of(keys: Texts, partitions: int) -> Ints:
    found = np.empty(len(keys), np.int64)
    _murmur2(keys.data, keys.starts, keys.ends, partitions, found)
    return found


def shards_of(keys: Texts, shards: int) -> Ints:
    """By campaign where there is one, so that its ads meet."""
    ids, campaigns = split_keys(keys)
    return partitions_of(ids if campaigns is None else campaigns, shards)


@bare_kernel
def _murmur2(data: Bytes, starts: Ints, ends: Ints, modulus: int, out: Ints) -> None:
    m, low32 = 0x5BD1E995, 0xFFFFFFFF
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        tail = end - (end - start) % 4
        h = 0x9747B28C ^ (end - start)
        for i in range(start, tail, 4):
            k = np.int64(0)
            for j in range(4):
                k |= np.int64(data[at(i + j)]) << 8 * j
            k = k * m & low32
            h = (h * m ^ (k ^ k >> 24) * m) & low32
        if tail < end:
            for i in range(tail, end):
                h ^= np.int64(data[at(i)]) << 8 * (i - tail)
            h = h * m & low32
        h = (h ^ h >> 13) * m & low32
        out[row] = np.uint32((h ^ h >> 15) & 0x7FFFFFFF) % np.uint32(modulus)
