"""Our reader of record batches against aiokafka's."""

import contextlib
import random

import cramjam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.decode.batches import CorruptFetchError, read_chunk
from streamproc.decode.records import BadBatch
from tests.batches import CODECS, HEADER_BYTES, batch, marker, ours, resealed, theirs

texts = st.none() | st.binary(max_size=20) | st.sampled_from([63, 64, 8_192]).map(bytes)
gaps = st.sampled_from([1, 1, 2, 200, 2**20])
times = st.sampled_from([0, 1, 1_767_225_600_000, 2**62])


@st.composite
def logs(draw):
    """Batches with the gaps that compaction leaves."""
    batches, base = [], draw(st.sampled_from([0, 2**40]))
    for _ in range(draw(st.integers(1, 3))):
        steps, stamps, keys, values = zip(
            *draw(st.lists(st.tuples(gaps, times, texts, texts), min_size=1, max_size=4)), strict=True
        )
        deltas = [sum(steps[: row + 1]) - 1 for row in range(len(steps))]
        headers, codec = draw(st.sampled_from([(), [("trace", b"1"), ("", None)]])), draw(st.integers(0, 4))
        batches.append(
            batch(base, values, keys=keys, deltas=deltas, times=stamps, headers=headers, codec=codec)
        )
        base += deltas[-1] + draw(gaps)
    return batches


@given(logs(), st.data())
def test_any_stretch_of_a_log_reads_as_aiokafka_reads_it(batches, data):
    whole = b"".join(batches)
    fetched = whole[: data.draw(st.just(len(whole)) | st.integers(0, len(whole)))]
    offsets = st.sampled_from([record[0] + step for record in theirs(whole) for step in (0, 1)])
    start, stop = sorted(data.draw(st.tuples(offsets, offsets)))
    assert ours(fetched) == theirs(fetched)
    assert ours(fetched, start, stop) == [record for record in theirs(fetched) if start <= record[0] < stop]


def test_the_brokers_append_time_replaces_the_producers():
    data = resealed(batch(0, [b"a", b"b"], times=[5, 9]), attributes=0x08)
    assert ours(data) == theirs(data) == [(0, 9, None, b"a"), (1, 9, None, b"b")]


def test_snappy_is_read_as_librdkafka_writes_it_too():
    plain = batch(0, [b"value" * 20] * 3)
    raw = resealed(plain, body=bytes(cramjam.snappy.compress_raw(plain[HEADER_BYTES:])), attributes=2)
    assert ours(raw) == theirs(plain)


@pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)
def test_a_record_of_5_mb_is_read_between_small_ones(codec):
    """I7"""
    values = [b"before", random.Random(0).randbytes(1_000) * 5_000, b"after"]
    data = batch(0, values, codec=codec) + batch(3, values[:1], codec=codec)
    assert [record[3] for record in ours(data)] == [*values, b"before"]


def test_a_batch_that_compaction_emptied_still_moves_the_position():
    emptied = resealed(batch(0, [b"a"] * 5)[: HEADER_BYTES - 4] + bytes(4))
    assert (ours(emptied), read_chunk(emptied, 0).next) == ([], 5)


@given(
    st.lists(st.tuples(st.integers(-1, 2), st.sampled_from(["write", "write", "commit", "abort"]))), st.data()
)
def test_only_committed_records_are_read_from_any_offset(steps, data):
    """I7. The broker lists the aborted transactions that end at or after the offset asked for."""
    batches, committed, aborted, running = [], [], [], {}
    for producer, step in [*steps, (-1, "write"), (0, "commit"), (1, "abort"), (2, "abort")]:
        offset = len(batches)
        if producer < 0 or step == "write":
            batches.append(batch(offset, [b"value"], producer=producer))
            (committed if producer < 0 else running.setdefault(producer, [])).append(offset)
        else:
            batches.append(marker(offset, producer, step == "commit"))
            written = running.pop(producer, [])
            if step == "commit":
                committed += written
            elif written:
                aborted.append((producer, written[0], offset))
    start = data.draw(st.integers(0, len(batches) - 1))
    listed = [(producer, first) for producer, first, last in aborted if last >= start]
    fetched = b"".join(batches[start:])
    assert [record[0] for record in ours(fetched, start, aborted=listed)] == sorted(
        o for o in committed if o >= start
    )
    assert read_chunk(fetched, start, listed).next == len(batches)


def test_any_changed_byte_under_the_checksum_is_refused():
    data = batch(7, [b"value"])
    for at in range(16, len(data)):
        with pytest.raises(CorruptFetchError, match="offset 7"):
            read_chunk(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :], 0)


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(21 if rng.random() < 0.2 else HEADER_BYTES, len(data) + 1)
        new = rng.choice(
            [b"", b"\0", b"\x01", b"\x80", b"\xff", b"\xff" * 9 + b"\x01", b"\xfe" * 12, rng.randbytes(1)]
        )
        size = len(new) if at < HEADER_BYTES else rng.choice([0, 1, 1, len(new), 1_000])
        data[at : at + size] = new
    return resealed(data)


@pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)
def test_damage_behind_a_repaired_checksum_gives_aiokafkas_records_or_a_refusal(codec):
    rng, agreed, refused = random.Random(codec), 0, 0
    before, after = batch(0, [b"before"]), batch(2**32, [b"after"], codec=codec)
    sound = batch(1, [b"value" * 20, None, b""], keys=[None, b"key", b""], headers=[("h", b"v")], codec=codec)
    for _ in range(3_000 if codec == 0 else 600):
        data = mutated(rng, sound)
        first, *found, last = ours(before + data + after)
        assert [first, last] == theirs(before + after)
        if any(isinstance(piece, BadBatch) for piece in found):
            assert len(found) == 1
            refused += 1
        elif found:
            # aiokafka refuses more, as it reads headers too.
            expected = None
            with contextlib.suppress(Exception):
                expected = theirs(data, safely=True)
            if expected:
                assert [(r[0], *r[2:]) for r in found] == [(r[0], *r[2:]) for r in expected]
                agreed += 1
    assert min(agreed, refused) > 20
