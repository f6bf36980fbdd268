from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamproc.columns.texts import Texts
from streamproc.count.tally import Tally
from streamproc.decode.selector import Observations

records = st.tuples(st.sampled_from("abc"), st.integers(0, 59), st.sampled_from([0, 1, 10**10]))


@given(st.lists(st.lists(records, min_size=1, max_size=10), max_size=3), st.booleans(), st.booleans())
def test_a_tally_sums_by_ad_and_bucket_within_its_span(calls, with_counts, with_ids):
    tally, expected = Tally(10, range(1, 5)), Counter()
    for call in calls:
        ads, times, counts = zip(*call, strict=True)
        places = np.arange(len(call))
        optional = np.array(counts) if with_counts else None, places if with_ids else None
        outside = tally.add(Observations(places, Texts.of(ads), np.array(times), *optional))
        assert outside == sum(not 10 <= time < 50 for time in times)
        for ad, time, count in call:
            expected += {(ad, time // 10): (count if with_counts else 1) * (10 <= time < 50)}
    found = Counter()
    for cells in tally.drain():
        assert cells.counts.all()
        for ad, bucket, count in zip(cells.keys.to_list(), cells.buckets, cells.counts, strict=True):
            found[ad, bucket] += count
    assert found == expected
    assert (len(tally), list(tally.drain())) == (0, [])
