import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamproc.columns.texts import Texts
from streamproc.estimate.fleet import Estimates
from streamproc.publish.routing import Destination, row_batches
from streamproc.publish.rows import Rows
from tests.batches import unframed
from tests.oracle_rows import HOUR, NEW_YEAR, iso, java_partition

ids = st.text(st.characters(codec="utf-8", exclude_characters="\0\x01"), min_size=1, max_size=8)
lines = st.tuples(
    st.sampled_from([NEW_YEAR, NEW_YEAR + HOUR]),
    ids | st.sampled_from(['","rate":1,"x":"', "\n", "\\", "7", "null"]),
    st.sampled_from([0, 1, 2**53 + 1]),
    st.floats(0, 1),
    st.booleans(),
)


@given(st.lists(lines, min_size=1, max_size=6).map(sorted), st.integers(0, 5), st.booleans())
def test_rows_reach_their_partition_in_order_as_exact_json(lines, first, forgets):
    starts, ads, counts, rates, held = zip(*lines, strict=True)
    counts, rates, first = np.array(counts), np.array(rates), first % len(lines)
    rows = Rows(
        Texts.of(ads),
        np.array(starts),
        np.array([counts + 3, counts + 2]),
        np.array([counts + 1, counts]),
        Estimates(rates, rates / 3, np.sqrt(rates), 1 - rates if forgets else None),
        np.array(held),
    )
    found = [
        (partition, key.decode(), list(json.loads(value).items()))
        for _, partition, framed in row_batches(rows, slice(first, None), Destination("out", 3, 600), None)
        for key, value in unframed(framed)
    ]
    expected = [
        (
            java_partition(ad, 3),
            ad,
            [
                *{"ad_id": ad, "bucket_start": iso(start), "impressions": n + 3, "events": n + 2}.items(),
                *{"late_impressions": n + 1, "late_events": n}.items(),
                *{"rate": rate, "lower": rate / 3, "upper": np.sqrt(rate)}.items(),
                *{"forgetting": 1 - rate if forgets else None, "held": is_held}.items(),
            ],
        )
        for start, ad, n, rate, is_held in lines[first:]
    ]
    assert sorted(found, key=lambda record: record[0]) == sorted(expected, key=lambda record: record[0])
