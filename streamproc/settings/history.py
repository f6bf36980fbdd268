"""Where the user's history is: counts by ad and bucket, or raw logs."""

from pathlib import Path
from typing import Self

from pydantic import model_validator

from streamproc.settings.base import Moment, Repeated
from streamproc.settings.buckets import BucketSettings, SpanSettings
from streamproc.settings.files import DatedFileSettings
from streamproc.settings.records import RecordSettings


class CountsSettings(DatedFileSettings, RecordSettings, BucketSettings, title="Columns of a counts file"):
    """--ad-field, --campaign-field and --time-field name its other columns."""

    impressions_column: str | None = None
    """Column with the number of impressions. Default: impressions."""
    events_column: str | None = None
    """Column with the number of events. Default: events, or else the only one of clicks and conversions."""
    hour_column: str | None = None
    """Column with the hour of the day, where the time column holds only a date."""
    as_of: Moment | None = None
    """The time of every row, for a report on one period that has no time column."""


class SeedSettings(SpanSettings, CountsSettings, title="Starting from history"):
    seed_counts: Path | None = None
    """Counts file, such as an earlier output, whose rows before --from set the estimates going."""

    @model_validator(mode="after")
    def _times_agree(self) -> Self:
        if self.seed_counts and not self.from_:
            raise ValueError("--seed-counts needs --from, the time at which the inputs take over from it")
        if self.from_ and self.until and self.from_ >= self.until:
            raise ValueError("--from must be before --until")
        return self


class HistorySettings(SeedSettings, title="Input"):
    counts: Repeated = ()
    """Table with an ad, a time, impressions and events: CSV, JSON Lines, Parquet or xlsx. Repeatable."""
    impressions: Repeated = ()
    """Log with a record for each impression, in place of --counts. A file or a folder; repeatable."""
    events: Repeated = ()
    """Log with a record for each event. With filters to tell them apart, it may be the same file."""
