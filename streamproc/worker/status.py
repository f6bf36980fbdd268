"""What a worker knows about itself. The worker's loop writes it, and any thread may read it.

Dicts are replaced and never changed in place, so a reader sees each of them whole.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from streamproc.columns.texts import Texts
from streamproc.estimate.ads import Standing
from streamproc.estimate.fleet import Estimates
from streamproc.settings.records import Side

STUCK_SECONDS = 120
Phase = Literal["starting", "rebalancing", "running", "reconnecting", "stopping"]


class PartitionStatus(NamedTuple):
    lag: int | None
    """Offsets not read yet, or None while the partition's end is unknown."""
    stalled_seconds: float
    """For how long it has had records to read, or no leader, and has not moved."""


class ShardStatus(NamedTuple):
    """As of the last counts or reports read; `ads`, `fallback` and `find` as of the last checkpoint."""

    ads: int
    open_buckets: int
    closed_until: float | None
    """The end of the last closed bucket."""
    watermark: float | None
    """The time, in the records' terms, up to which all inputs have been read."""
    waiting_for: Side | None
    pooled: list[float]
    fallback: Estimates
    find: Callable[[Texts], list[Standing]]
    """By ads' keys. It may wait for a checkpoint, and raises StateError once the shard is gone."""


@dataclass
class Status:
    report_interval: float = 0
    """The longest that a healthy worker goes without writing to Kafka."""
    phase: Phase = "starting"
    trouble: str | None = None
    """Why it is reconnecting, or waits for the Schema Registry."""
    partitions: dict[tuple[str, int], PartitionStatus] = field(default_factory=dict)
    """The input and counts partitions that this worker reads."""
    shards: dict[int, ShardStatus] = field(default_factory=dict)
    owners: dict[int, str] = field(default_factory=dict)
    """Each shard's worker, by its URL. It is empty for a worker that serves no HTTP."""
    records: Counter[tuple[str, str]] = field(default_factory=Counter)
    """Committed input by topic and outcome: counted, dead, tombstone, filtered, outside, lost."""
    published: Counter[str] = field(default_factory=Counter)
    """Committed totals: rows, held, late_impressions, late_events, duplicate, expired."""
    checkpoints: Counter[str] = field(default_factory=Counter)
    """By stage: count or shard."""
    checkpoint_seconds: dict[str, float] = field(default_factory=dict)
    """Their total, by stage."""
    restarts: int = 0
    """Failed checkpoints and other trouble after which the worker dropped its tasks and joined again."""
    rebalances: int = 0
    loop_seen: float = field(default_factory=time.monotonic)
    kafka_seen: float = 0
    """When Kafka last took a write from us, on the monotonic clock."""

    def note_checkpoint(self, stage: str, began: float) -> None:
        self.kafka_seen = time.monotonic()
        self.checkpoints = self.checkpoints + Counter([stage])
        total = self.checkpoint_seconds.get(stage, 0) + self.kafka_seen - began
        self.checkpoint_seconds = self.checkpoint_seconds | {stage: total}

    def why_not_alive(self) -> str | None:
        """A fault that a restart may mend. An outage of Kafka or of the registry is none."""
        now = time.monotonic()
        if now - self.loop_seen > STUCK_SECONDS:
            return "the worker's loop is stuck"
        if self.phase == "running" and not self.trouble:
            for (topic, number), partition in self.partitions.items():
                if partition.stalled_seconds > STUCK_SECONDS:
                    return f"partition {number} of {topic} is stuck"
        return None

    def why_not_ready(self) -> str | None:
        if self.phase != "running":
            return self.trouble or self.phase
        if time.monotonic() - self.kafka_seen > 15 + self.report_interval:
            return "Kafka does not answer"
        return self.trouble or self.why_not_alive()
