from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamproc.columns.texts import Texts
from streamproc.count.tally import Cells
from streamproc.shuffle.messages import Counts, Part, Total, chained, decode_message, parts_by_shard
from tests.oracle_rows import java_partition

keys = st.builds(str.__mul__, st.sampled_from(["a", "é", "ad-7"]), st.sampled_from([1, 2, 30, 256]))
numbers = st.sampled_from([1, 255, 256, 2**16, 2**32, 2**62])
cells = st.lists(
    st.tuples(keys, st.sampled_from([0, 490_896, 2**31]), numbers, numbers), min_size=1, max_size=60
)


@given(cells, st.booleans(), st.integers(1, 3), st.integers(0, 300), st.integers(1_200, 4_000))
def test_counts_messages_fit_the_limit_and_carry_every_cell_to_its_shard(
    cells, with_ids, shards, totals, limit
):
    names, *columns = zip(*cells, strict=True)
    whole = Cells(Texts.of(names), *np.array(columns)[: 3 if with_ids else 2])
    items = [[Total(2**31, 1, 2**40)] * totals for _ in range(shards)]
    for shard, part in parts_by_shard(whole, 1, shards, limit):
        items[shard].append(part)
    found = Counter()
    for shard, own in enumerate(items):
        sent = list(chained(Counts(2**20, 2**60, 2**61, True, [], []), own, limit))
        assert max(map(len, sent)) <= limit
        messages = list(map(decode_message, sent))
        links = [(message.start, message.next, message.done) for message in messages]
        assert links == [(2**60, 2**60, False)] * (len(sent) - 1) + [(2**60, 2**61, True)]
        assert sum(len(message.totals) for message in messages) == totals
        for some in (Part.cells(part) for message in messages for part in message.parts):
            assert {java_partition(key, shards) for key in some.keys.to_list()} == {shard}
            found.update(zip(some.keys.to_list(), *some[1 : 4 if with_ids else 3], strict=True))
    assert found == Counter(cell[: 4 if with_ids else 3] for cell in cells)
