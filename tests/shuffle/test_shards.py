import numpy as np
from aiokafka.partitioner import murmur2
from hypothesis import given
from hypothesis import strategies as st

from streamproc.columns.arrays import grouped
from streamproc.columns.keys import make_keys
from streamproc.columns.texts import Texts
from streamproc.shuffle.shards import partitions_of, shards_of
from tests.oracle_rows import java_partition


@given(st.lists(st.binary(max_size=40), max_size=8), st.sampled_from([1, 3, 4, 1_024, 2**31 - 1]))
def test_keys_go_to_the_partition_that_the_java_client_picks(keys, partitions):
    expected = [(murmur2(key) & 0x7FFFFFFF) % partitions for key in keys]
    assert partitions_of(Texts.of_bytes(keys), partitions).tolist() == expected


def test_a_campaigns_ads_share_its_shard():
    ads, campaigns = [f"ad-{n}" for n in range(40)], [f"campaign-{n % 5}" for n in range(40)]
    found = shards_of(make_keys(Texts.of(ads), Texts.of(campaigns)), 16)
    assert found.tolist() == [java_partition(campaign, 16) for campaign in campaigns]


@given(st.lists(st.sampled_from([-5, 0, 1, 250, 251, 65_536, 2**40])))
def test_groups_rise_and_keep_the_order_of_their_rows(groups):
    found = [(group, rows.tolist()) for group, rows in grouped(np.array(groups, np.int64))]
    assert found == [(g, [row for row, own in enumerate(groups) if own == g]) for g in sorted(set(groups))]
