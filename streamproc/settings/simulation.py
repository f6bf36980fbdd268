"""What traffic to simulate, and where it goes."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from streamproc.settings.base import Moment, Settings, WholeDuration
from streamproc.settings.connection import ConnectionSettings
from streamproc.settings.kafka import Name


class ScenarioSettings(Settings, title="Scenario"):
    scenario: Literal["fleet", "paper", "step"] = "fleet"
    """fleet: ads whose rates jump, wander or wear off. paper: the paper's. step: one ad's rate jumps."""
    ads: int | None = Field(None, ge=1, le=100_000_000)
    """Number of ads. Default: 1000 in fleet, 1 in paper, 4 in step."""
    hours: int | None = Field(None, ge=0, le=1_000_000)
    """Hours of history. Default: 24 in fleet, 672 in paper, 96 in step, and 0 with --live."""
    volume: float | None = Field(None, ge=1, le=1e15)
    """Impressions an hour, of all ads together. Default: 100000 in fleet, 5000 in step."""
    rate: float | None = Field(None, gt=0, le=1)
    """A typical ad's rate. Default: 0.005 in fleet, 0.001 in step."""
    bucket: WholeDuration = Field(3_600, ge=1, le=366 * 86_400)
    """The time that an hour of the scenario takes. Give the worker the same."""
    from_: Moment | None = Field(None, validation_alias="streamproc_from")
    """Start of the history. Default: such that it ends now or, in files, at 2026-01-01."""
    seed: int = Field(0, ge=0)
    """The same seed gives the same counts."""

    @model_validator(mode="after")
    def _the_paper_is_fixed(self) -> Self:
        if self.scenario == "paper" and (self.volume or self.rate):
            raise ValueError("--scenario paper has the paper's own --volume and --rate")
        return self


class DestinationSettings(Settings, title="Destination: the topics, unless an --out option is given"):
    out: Path | None = None
    """File for the hourly counts, with the column true_rate."""
    out_impressions: Path | None = None
    """File for a log of single impressions."""
    out_events: Path | None = None
    """File for a log of single events."""
    truth: Path | None = None
    """File for the counts and true rates of what goes to the topics."""
    impressions_topic: Name = "impressions"
    """Topic for the impressions. One that holds real records is refused."""
    events_topic: Name = "events"
    """Topic for the events."""
    partitions: int = Field(4, ge=1, le=10_000)
    """Partitions of a topic that must be created."""
    live: bool = False
    """After the history, keep sending to the topics in real time, until stopped."""

    @property
    def to_files(self) -> bool:
        return bool(self.out or self.out_impressions)

    @model_validator(mode="after")
    def _destinations_agree(self) -> Self:
        files = [
            path.resolve() for path in (self.out, self.out_impressions, self.out_events, self.truth) if path
        ]
        if bool(self.out_impressions) != bool(self.out_events):
            raise ValueError("--out-impressions and --out-events go together")
        if self.live and files:
            raise ValueError("--live never ends, so it writes no files")
        if len(set(files)) < len(files) or self.impressions_topic == self.events_topic:
            raise ValueError("each output needs a file or topic of its own")
        return self


class SimulationSettings(ScenarioSettings, DestinationSettings, ConnectionSettings):
    @model_validator(mode="after")
    def _history_has_a_length(self) -> Self:
        if self.live and self.from_:
            raise ValueError("--live starts now: give its history with --hours, not --from")
        if self.hours == 0 and not self.live:
            raise ValueError("--hours must be at least 1, except with --live")
        return self
