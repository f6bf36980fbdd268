"""Faust's assignor, made to give every worker its share.

Faust takes partitions only from a worker that has more than the average, rounded up. So when a third
worker joins two that share four shards, it gets nothing but standby copies.
"""

from collections import defaultdict
from collections.abc import Mapping

from faust.assignor.client_assignment import ClientAssignment
from faust.assignor.partition_assignor import ClientAssignmentMapping, PartitionAssignor


class EvenAssignor(PartitionAssignor):
    def _global_table_standby_assignments(
        self, assignments: ClientAssignmentMapping, partitions_by_topic: Mapping[str, int]
    ) -> ClientAssignmentMapping:
        """Faust's last step before it tells the group. We have no global tables for it to add."""
        # Topics of one width and with the same readers move together, as a shard's counts and changelog must.
        alike = defaultdict(list)
        for topic, width in partitions_by_topic.items():
            readers = tuple(member for member, share in assignments.items() if topic in share.actives)
            alike[width, readers].append(topic)
        for (_, readers), topics in alike.items():
            _even_out([assignments[member] for member in readers], topics)
        return assignments


def _even_out(shares: list[ClientAssignment], topics: list[str]) -> None:
    """Moves as few partitions as it can, and those that the taker has a copy of first."""
    first = topics[0]
    while True:
        loads = [len(share.actives[first]) for share in shares]
        least, most = min(loads), max(loads)
        if most - least <= 1:
            return
        taker = shares[loads.index(least)]
        offers = [
            (share, n) for share in shares if len(share.actives[first]) == most for n in share.actives[first]
        ]
        giver, number = next((offer for offer in offers if offer[1] in taker.standbys[first]), offers[0])
        for topic in topics:
            giver.actives[topic].remove(number)
            taker.actives[topic].append(number)
            if number in taker.standbys[topic]:
                taker.standbys[topic].remove(number)
                giver.standbys[topic].append(number)
