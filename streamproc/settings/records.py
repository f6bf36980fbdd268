"""Where a record keeps what we need. Each option holds for both inputs unless one input overrides it."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from streamproc.settings.base import Repeated, Settings, WholeDuration

KAFKA_KEY, KAFKA_TIMESTAMP = "kafka:key", "kafka:timestamp"


class Side(IntEnum):
    """Which input a record belongs to."""

    IMPRESSIONS = 0
    EVENTS = 1


@dataclass(frozen=True)
class Fields:
    """One input's options, with its overrides applied."""

    side: Side
    ad: tuple[str, ...]
    time: str
    campaign: str | None
    count: str | None
    event_id: str | None
    filters: tuple[tuple[str, str], ...]
    sample_rate: float

    @property
    def paths(self) -> tuple[str, ...]:
        """Every field that must be read."""
        named = (*self.ad, self.time, self.campaign, self.count, self.event_id, *dict(self.filters))
        return tuple(dict.fromkeys(path for path in named if path))


def _path(path: str) -> str:
    if "" in path.split("."):
        raise ValueError("expected a field's name, or a dotted path such as ad.id")
    return path


def _paths(paths: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(_path, paths))


def _conditions(conditions: tuple[str, ...]) -> tuple[str, ...]:
    for condition in conditions:
        path, equals, _ = condition.partition("=")
        if not equals or path.endswith(("!", "<", ">")):
            raise ValueError("expected FIELD=VALUE, such as type=click")
        _path(path)
    return conditions


Path = Annotated[str, AfterValidator(_path)]
Paths = Annotated[Repeated, AfterValidator(_paths)]
Conditions = Annotated[Repeated, AfterValidator(_conditions)]
Share = Annotated[float, Field(ge=1e-6, le=1)]


class RecordSettings(Settings, title="Records"):
    ad_field: Paths = Field(("ad_id",), min_length=1)
    """Field with the ad's id: a name, a dotted path, or kafka:key. Repeat it to join several."""
    time_field: Path = "timestamp"
    """Field with the record's time: a name, a dotted path, or kafka:timestamp."""
    campaign_field: Path | None = None
    """Field with the ad's campaign. Ads are then sharded by campaign, and `bank` pools them."""
    count_field: Path | None = None
    """Field with the number of impressions or events that a record stands for."""
    sample_rate: Share = 1.0
    """Share of records that was kept, in both inputs. If only one is sampled, use its own option."""
    filter: Conditions = ()
    """Count only records with FIELD=VALUE. Repeat a field to allow several values."""
    event_id_field: Path | None = None
    """Field with an event's own id. An ad's events that repeat an id are dropped."""
    dedupe_window: WholeDuration = Field(86_400, ge=0)
    """How long an event's id is remembered after the end of its bucket."""
    max_dead_share: float = Field(0.05, ge=0, le=1)
    """Stop when a partition or log has 100 bad records more than this share allows. 1 never stops."""

    impressions_ad_field: Paths = ()
    """--ad-field for impressions alone."""
    impressions_time_field: Path | None = None
    """--time-field for impressions alone."""
    impressions_campaign_field: Path | None = None
    """--campaign-field for impressions alone."""
    impressions_count_field: Path | None = None
    """--count-field for impressions alone."""
    impressions_sample_rate: Share | None = None
    """--sample-rate for impressions alone."""
    impressions_filter: Conditions = ()
    """A further --filter for impressions alone."""
    events_ad_field: Paths = ()
    """--ad-field for events alone."""
    events_time_field: Path | None = None
    """--time-field for events alone."""
    events_campaign_field: Path | None = None
    """--campaign-field for events alone."""
    events_count_field: Path | None = None
    """--count-field for events alone."""
    events_sample_rate: Share | None = None
    """--sample-rate for events alone."""
    events_filter: Conditions = ()
    """A further --filter for events alone."""

    def fields(self, side: Side) -> Fields:
        own = {
            name.removeprefix(f"{side.name.lower()}_"): value
            for name, value in self
            if name.startswith(side.name.lower())
        }
        # An input's own filter on a field replaces the common one on that field.
        narrow = [condition.partition("=")[::2] for condition in own["filter"]]
        common = [condition.partition("=")[::2] for condition in self.filter]
        return Fields(
            side=side,
            ad=own["ad_field"] or self.ad_field,
            time=own["time_field"] or self.time_field,
            campaign=own["campaign_field"] or self.campaign_field,
            count=own["count_field"] or self.count_field,
            event_id=self.event_id_field if side is Side.EVENTS else None,
            filters=(*narrow, *(pair for pair in common if pair[0] not in dict(narrow))),
            sample_rate=own["sample_rate"] or self.sample_rate,
        )

    @property
    def has_campaigns(self) -> bool:
        return self.fields(Side.IMPRESSIONS).campaign is not None

    @model_validator(mode="after")
    def _both_inputs_name_ads_alike(self) -> Self:
        impressions, events = map(self.fields, Side)
        if len(impressions.ad) != len(events.ad):
            raise ValueError("impressions and events need the same number of --ad-field options")
        if (impressions.campaign is None) != (events.campaign is None):
            raise ValueError("a campaign field is needed for both inputs: use --campaign-field")
        return self
