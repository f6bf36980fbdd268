"""Every Prometheus metric, declared once. docs/metrics.md is generated from this list.

Values are read from the worker's status when they are scraped, so counting them costs the worker nothing.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from streamproc.settings.records import Side
from streamproc.settings.worker import WorkerSettings
from streamproc.tasks.plan import inputs
from streamproc.worker.status import Phase, Status

OUTCOMES = ("counted", "dead", "tombstone", "filtered", "outside", "lost")
STAGES = ("count", "shard")
SIDES = {side.name.lower(): side for side in Side}


class Metric(NamedTuple):
    name: str
    labels: tuple[str, ...]
    meaning: str
    read: Callable[[Status, WorkerSettings], float | Mapping[Any, float | None]]
    """A number, or one for each value of the labels. None leaves that series out."""

    @property
    def kind(self) -> Literal["counter", "gauge"]:
        return "counter" if self.name.endswith("_total") else "gauge"


def age(moment: float | None) -> float | None:
    return None if moment is None else max(time.time() - moment, 0)


METRICS = (
    Metric(
        "streamproc_alive",
        (),
        "1 while /healthz passes. 0 means that the worker's loop or one of its partitions is stuck.",
        lambda status, _: not status.why_not_alive(),
    ),
    Metric(
        "streamproc_ready",
        (),
        "1 while /readyz passes: the worker runs its tasks, and Kafka takes its writes.",
        lambda status, _: not status.why_not_ready(),
    ),
    Metric(
        "streamproc_phase",
        ("phase",),
        f"1 for the worker's phase and 0 for the others: {', '.join(get_args(Phase))}.",
        lambda status, _: {phase: phase == status.phase for phase in get_args(Phase)},
    ),
    Metric(
        "streamproc_lag_records",
        ("topic", "partition"),
        "Offsets not read yet, in each input and counts partition that this worker reads.",
        lambda status, _: {name: partition.lag for name, partition in status.partitions.items()},
    ),
    Metric(
        "streamproc_stalled_seconds",
        ("topic", "partition"),
        "For how long a partition has had records to read, or no leader, and has not moved.",
        lambda status, _: {name: partition.stalled_seconds for name, partition in status.partitions.items()},
    ),
    Metric(
        "streamproc_watermark_delay_seconds",
        ("shard",),
        "The wall clock less the time up to which all inputs are read. Absent until they all report.",
        lambda status, _: {number: age(shard.watermark) for number, shard in status.shards.items()},
    ),
    Metric(
        "streamproc_output_delay_seconds",
        ("shard",),
        "Time since the end of the last closed bucket. In health it peaks near one bucket plus the grace.",
        lambda status, _: {number: age(shard.closed_until) for number, shard in status.shards.items()},
    ),
    Metric(
        "streamproc_waiting_for_input",
        ("shard", "input"),
        "1 while buckets wait for an input (impressions or events) that seems to be down.",
        lambda status, _: {
            (number, name): shard.waiting_for == side
            for number, shard in status.shards.items()
            for name, side in SIDES.items()
        },
    ),
    Metric(
        "streamproc_open_buckets",
        ("shard",),
        "Buckets that have counts and are not closed yet.",
        lambda status, _: {number: shard.open_buckets for number, shard in status.shards.items()},
    ),
    Metric(
        "streamproc_ads",
        ("shard",),
        "Ads in the state of each shard that this worker owns.",
        lambda status, _: {number: shard.ads for number, shard in status.shards.items()},
    ),
    Metric(
        "streamproc_fallback_rate",
        ("shard",),
        "The rate that a shard assumes for an ad that it has never seen.",
        lambda status, _: {number: shard.fallback.rate.item() for number, shard in status.shards.items()},
    ),
    Metric(
        "streamproc_records_total",
        ("topic", "outcome"),
        "Committed input records: counted, dead (a dead letter), tombstone, filtered, outside (before the "
        "app's first bucket) or lost (offsets that retention removed unread).",
        lambda status, settings: {
            (topic, outcome): status.records[topic, outcome]
            for topic in inputs(settings)
            for outcome in OUTCOMES
        },
    ),
    Metric(
        "streamproc_late_total",
        ("input",),
        "Impressions and events that came after their bucket had closed, and were published in a later one.",
        lambda status, _: {name: status.published[f"late_{name}"] for name in SIDES},
    ),
    Metric(
        "streamproc_duplicate_events_total",
        (),
        "Events that were dropped for repeating an id (--event-id-field).",
        lambda status, _: status.published["duplicate"],
    ),
    Metric(
        "streamproc_rows_total",
        (),
        "Rows committed to the output topic.",
        lambda status, _: status.published["rows"],
    ),
    Metric(
        "streamproc_held_rows_total",
        (),
        "Rows published with held: true, since an input was down for longer than --max-wait.",
        lambda status, _: status.published["held"],
    ),
    Metric(
        "streamproc_expired_ads_total",
        (),
        "Ads that left the state after --expire-after.",
        lambda status, _: status.published["expired"],
    ),
    Metric(
        "streamproc_checkpoints_total",
        ("stage",),
        "Committed transactions, by stage: count or shard. An idle task commits none.",
        lambda status, _: {stage: status.checkpoints[stage] for stage in STAGES},
    ),
    Metric(
        "streamproc_checkpoint_seconds_total",
        ("stage",),
        "The time that those transactions took. Divide its rate by theirs for the mean.",
        lambda status, _: {stage: status.checkpoint_seconds.get(stage, 0) for stage in STAGES},
    ),
    Metric(
        "streamproc_restarts_total",
        (),
        "Times that the worker dropped its tasks and joined again, as after a failed checkpoint.",
        lambda status, _: status.restarts,
    ),
    Metric(
        "streamproc_rebalances_total",
        (),
        "Assignments that the worker has received, the first one included.",
        lambda status, _: status.rebalances,
    ),
    Metric(
        "streamproc_shards",
        (),
        "--shards. If fewer shards report streamproc_ads, some have no worker.",
        lambda _, settings: settings.shards,
    ),
    Metric(
        "streamproc_bucket_seconds",
        (),
        "--bucket, for alert rules that follow the settings.",
        lambda _, settings: settings.bucket,
    ),
    Metric("streamproc_grace_seconds", (), "--grace, for the same use.", lambda _, settings: settings.grace),
)


class _Scrape(Collector):
    def __init__(self, status: Status, settings: WorkerSettings) -> None:
        self._status, self._settings = status, settings

    def collect(self) -> Iterator[Family]:
        for metric in METRICS:
            kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
            family = kind(metric.name, metric.meaning, labels=metric.labels)
            values = metric.read(self._status, self._settings)
            for labels, value in values.items() if isinstance(values, Mapping) else [((), values)]:
                if value is not None:
                    family.add_metric(
                        list(map(str, labels if isinstance(labels, tuple) else [labels])), value
                    )
            yield family


def registry(status: Status, settings: WorkerSettings) -> CollectorRegistry:
    """Ours, and on Linux the usual `process_*` metrics."""
    metrics = CollectorRegistry()
    metrics.register(_Scrape(status, settings))
    ProcessCollector(registry=metrics)
    return metrics
