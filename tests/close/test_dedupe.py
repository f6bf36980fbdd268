import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamproc.close.dedupe import Dedupe

events = st.lists(st.tuples(st.integers(-3, 3), st.integers(1, 3)), max_size=6)


@given(st.dictionaries(st.integers(0, 8), events), st.integers(0, 40))
def test_an_id_counts_once_within_the_window_with_its_largest_count(buckets, window):
    dedupe, counted_in = Dedupe(window, 10), {}
    for bucket, copies in sorted(buckets.items()):
        expected = {}
        for id_, count in copies:
            if id_ not in counted_in or bucket * 10 >= (counted_in[id_] + 1) * 10 + window:
                expected[id_] = max(count, expected.get(id_, 0))
        counted_in |= dict.fromkeys(expected, bucket)
        ids, counts = np.array(copies, np.int64).reshape(-1, 2).T
        firsts = dedupe.firsts(bucket, ids, counts)
        assert sorted(zip(ids[firsts], counts[firsts], strict=True)) == sorted(expected.items())
