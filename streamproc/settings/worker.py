"""How a worker runs, and when it closes a bucket."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from streamproc.settings.base import Duration, Settings
from streamproc.settings.connection import ConnectionSettings
from streamproc.settings.estimator import EstimatorSettings
from streamproc.settings.history import SeedSettings
from streamproc.settings.kafka import TopicSettings
from streamproc.settings.records import Side
from streamproc.settings.registry import RegistrySettings


class ClosingSettings(Settings, title="When run closes a bucket"):
    grace: Duration = Field(300, ge=0)
    """How long after its end a bucket waits for stragglers."""
    max_wait: Duration = Field(12 * 3_600, ge=0)
    """How long a bucket waits for an input that is down, before it is published as held."""
    idle_after: Duration = Field(20, gt=0)
    """A partition that is caught up and silent for this long stops holding buckets open."""
    settle: Duration = Field(10, gt=0)
    """How long all partitions must agree that a bucket is due."""
    patience: Duration = Field(3_600, gt=0)
    """How long a caught-up partition whose times lag the others' may hold buckets open."""


class ProcessSettings(Settings, title="Worker"):
    data_dir: Path = Path("streamproc-data")
    """Folder for RocksDB. It is a cache: what is missing is restored from the changelog."""
    checkpoint_interval: Duration = Field(2, ge=0.05, le=30)
    """Time between a task's transactions."""
    session_timeout: Duration = Field(8, ge=1, le=300)
    """How long a worker may be silent before others take its tasks."""
    standby_replicas: int = Field(1, ge=0)
    """Other workers that keep a copy of each shard's state."""
    skip_lost_input: bool = False
    """Go on when retention has removed input that was never read. Those buckets' rates will be off."""
    log_format: Literal["text", "json"] = "text"
    """Form of the log, on standard error."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least that is logged."""


class WorkerSettings(
    ConnectionSettings,
    TopicSettings,
    EstimatorSettings,
    ClosingSettings,
    ProcessSettings,
    RegistrySettings,
    SeedSettings,
):
    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        impressions, events = map(self.fields, Side)
        alike = set(impressions.filters) == set(events.filters) and impressions.count == events.count
        if self.impressions_topic == self.events_topic and alike:
            raise ValueError("both inputs are one topic: tell them apart with --events-filter FIELD=VALUE")
        written = [topic for topic in (self.output_topic, self.dead_letter_topic, self.latest_topic) if topic]
        if len({*written} - {self.impressions_topic, self.events_topic}) < len(written):
            raise ValueError("the output, dead-letter and latest topics must differ, and not be inputs")
        return self
