"""Rows as batches for the output topic, and for the topic of latest rows."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from streamproc.columns.arrays import grouped
from streamproc.columns.keys import FALLBACK_ID, join_ids, split_keys
from streamproc.columns.texts import Texts
from streamproc.estimate.fleet import Estimates
from streamproc.publish.framing import Framed, frame
from streamproc.publish.rows import Rows, spell_time
from streamproc.shuffle.shards import partitions_of

_STRETCH = 6
"""A partition takes one batch a round trip, and each costs as much as 500 rows, so they should be few."""


class Destination(NamedTuple):
    topic: str
    partitions: int
    batch_bytes: int
    stays_packed: bool = False
    """The broker keeps our compression, so its limit is on the compressed size."""


Batches = list[tuple[str, int, Framed]]
"""Each with its topic and partition, in the order in which they must be sent."""


def row_batches(rows: Rows, some: slice, output: Destination, latest: Destination | None) -> Batches:
    if rows.seeded and not latest:
        return []
    keys, values = rows.keys.take(some), rows.as_json(some)
    return [
        *(() if rows.seeded else _batches(output, split_keys(keys)[0], values)),
        *(_batches(latest, latest_keys(keys), values) if latest else ()),
    ]


def latest_keys(keys: Texts) -> Texts:
    """Compaction keeps one record for a key, so here the key must name the campaign too."""
    ids, campaigns = split_keys(keys)
    return ids if campaigns is None else join_ids([campaigns, ids])


def tombstones(expired: Texts, latest: Destination) -> Batches:
    keys = latest_keys(expired)
    return list(_batches(latest, keys, Texts(keys.data, keys.starts, keys.starts - 1)))


def fallback(estimates: Estimates, bucket_start: int, latest: Destination) -> Batches:
    """The rate to assume for an ad that has no row."""
    row = {"ad_id": FALLBACK_ID, "bucket_start": spell_time(bucket_start)}
    numbers = {
        "rate": estimates.rate.item(),
        "lower": estimates.lower.item(),
        "upper": estimates.upper.item(),
    }
    return list(
        _batches(latest, Texts.of([FALLBACK_ID]), Texts.of_bytes([msgspec.json.encode(row | numbers)]))
    )


def _batches(to: Destination, keys: Texts, values: Texts) -> Iterator[tuple[str, int, Framed]]:
    stretch = _STRETCH if to.stays_packed else 1
    for partition, rows in grouped(partitions_of(keys, to.partitions)):
        for framed in frame(keys.take(rows), values.take(rows), to.batch_bytes, stretch):
            yield to.topic, partition, framed
