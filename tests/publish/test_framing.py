"""What we lay out, read back by aiokafka."""

import random

from aiokafka.record.default_records import DefaultRecordBatch
from hypothesis import given
from hypothesis import strategies as st

from streamproc.columns.texts import Texts
from streamproc.kafka.private.batch import FramedBatch
from streamproc.publish.framing import frame
from tests.batches import theirs, unframed

texts = (
    st.none()
    | st.binary(max_size=10)
    | st.sampled_from([57, 58, 63, 64, 8_191, 8_192, 70_000]).map(
        lambda size: random.Random(size).randbytes(size)
    )
)


@given(
    st.lists(st.tuples(texts, texts), max_size=8),
    st.booleans(),
    st.sampled_from([1, 200, 20_000, 10**6]),
    st.sampled_from([1, 6]),
)
def test_records_read_back_in_order_from_batches_that_fit(records, keyed, limit, stretch):
    keys, values = (Texts.of_bytes([record[at] for record in records]) for at in (0, 1))
    batches = list(frame(keys if keyed else None, values, limit, stretch))
    assert [record for framed in batches for record in unframed(framed)] == [
        (key if keyed else None, value) for key, value in records
    ]
    for framed in batches:
        assert framed.records == 1 or len(framed.body) <= limit
        assert DefaultRecordBatch(FramedBatch(framed, transactional=True)._build()).validate_crc()


def test_a_batch_of_many_records_numbers_them_all():
    values = [b"%d" % number for number in range(9_000)]
    [framed] = frame(None, Texts.of_bytes(values), 10**6)
    found = theirs(FramedBatch(framed, transactional=False)._build())
    assert [(offset, value) for offset, _, _, value in found] == list(enumerate(values))


def test_records_that_compress_well_stretch_a_batch_only_as_far_as_allowed():
    values = Texts.of_bytes([b"x" * 976] * 60)
    assert [framed.records for framed in frame(None, values, 10_000)] == [10] * 6
    assert [framed.records for framed in frame(None, values, 10_000, stretch=3)] == [20, 30, 10]
