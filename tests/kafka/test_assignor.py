import asyncio
from collections import Counter
from itertools import count
from types import SimpleNamespace

from faust.sensors import Sensor
from hypothesis import given
from hypothesis import strategies as st

from streamproc.kafka.private.app import ChunkApp
from streamproc.kafka.private.assignor import EvenAssignor


class Group:
    """Real assignors that exchange their real messages, with no broker."""

    def __init__(self, replicas, shards, impressions, events):
        self.widths = {"counts": shards, "changelog": shards, "impressions": impressions, "events": events}
        self.members, self._replicas, self._names = {}, replicas, map(str, count())

    def join(self):
        app = SimpleNamespace(
            tables=SimpleNamespace(changelog_topics={"changelog"}, data={}),
            conf=SimpleNamespace(canonical_url="http://none"),
            sensors=Sensor(),
            tracer=None,
        )
        self.members[next(self._names)] = EvenAssignor(app, self._replicas)
        self.rebalance()

    def rebalance(self):
        cluster = SimpleNamespace(partitions_for_topic=lambda topic: set(range(self.widths[topic])))
        asked = {name: member.metadata(set(self.widths)) for name, member in self.members.items()}
        for name, answer in next(iter(self.members.values())).assign(cluster, asked).items():
            self.members[name].on_assignment(answer)

    def held(self, topic, role="actives"):
        shares = (getattr(member, f"assigned_{role}")() for member in self.members.values())
        return [{number for name, number in share if name == topic} for share in shares]


def test_a_third_worker_gets_one_of_four_shards_and_the_others_keep_the_rest():
    group = Group(replicas=1, shards=4, impressions=4, events=4)
    group.join()
    group.join()
    before = group.held("counts")
    group.join()
    *others, third = group.held("counts")
    assert len(third) == 1
    assert others == [shards - third for shards in before]


WIDTHS = st.integers(1, 13)


@given(st.integers(0, 2), WIDTHS, WIDTHS, WIDTHS, st.lists(st.none() | st.integers(0, 9), max_size=14))
def test_whoever_comes_and_goes_shares_are_even_and_each_shard_has_its_copies(
    replicas, shards, impressions, events, changes
):
    group = Group(replicas, shards, impressions, events)
    for leaver in [None, *changes]:
        if leaver is None or len(group.members) == 1:
            group.join()
        else:
            del group.members[list(group.members)[leaver % len(group.members)]]
            group.rebalance()
        for topic, width in group.widths.items():
            held = group.held(topic)
            assert sorted(number for share in held for number in share) == list(range(width))
            assert max(map(len, held)) - min(map(len, held)) <= 1
        actives, standbys = group.held("changelog"), group.held("changelog", "standbys")
        assert actives == group.held("counts")
        assert all(map(set.isdisjoint, actives, standbys))
        copies = Counter(number for share in standbys for number in share)
        assert {copies[number] for number in range(shards)} == {min(replicas, len(group.members) - 1)}
        if replicas:
            group.rebalance()
            assert group.held("changelog") == actives


def test_the_app_uses_it(tmp_path):
    async def assignor():
        return ChunkApp("app", None, datadir=str(tmp_path)).assignor

    assert isinstance(asyncio.run(assignor()), EvenAssignor)
