from collections import defaultdict
from contextlib import closing
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamproc.offline import spool
from streamproc.offline.spool import Counts, Spool

ROW = st.tuples(st.integers(0, 5) | st.just(2**58), st.integers(0, 4), st.integers(0, 99), st.integers(0, 9))


@given(
    parts=st.lists(st.lists(ROW, min_size=1), max_size=6),
    renumber=st.permutations(range(5)),
    run=st.sampled_from([1, 7, 1000]),
    stretch=st.sampled_from([1, 5, 1000]),
    in_order=st.booleans(),
)
def test_counts_come_out_summed_and_ordered_however_much_is_spilled(parts, renumber, run, stretch, in_order):
    if in_order:
        rising = iter(sorted(row for rows in parts for row in rows))
        parts = [[next(rising) for _ in rows] for rows in parts]
    expected = defaultdict(lambda: np.zeros(2))
    with patch.multiple(spool, RUN_ROWS=run, STRETCH_ROWS=stretch), closing(Spool()) as counts:
        for rows in parts:
            buckets, ads, impressions, events = np.array(rows).T
            counts.add(Counts(buckets, ads, impressions.astype(float), events.astype(float)))
            for bucket, ad, *sums in rows:
                expected[bucket, renumber[ad]] += sums
        stretches = list(counts.stretches(np.array(renumber)))
    assert [row for part in stretches for row in zip(*part, strict=True)] == [
        (*key, *sums) for key, sums in sorted(expected.items())
    ]
    assert sum(len(set(part.buckets)) for part in stretches) == len({bucket for bucket, _ in expected})
