"""The output: one row for each ad and bucket with any count."""

import io
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import polars as pl

from streamproc.columns.kernel import Ints
from streamproc.columns.keys import split_keys
from streamproc.columns.texts import Texts
from streamproc.estimate.fleet import Estimates

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def spell_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime(TIME_FORMAT)


def row_frame(
    ad_id: pl.Series,
    campaign_id: pl.Series | None,
    bucket_start: pl.Series | pl.Expr,
    impressions: Ints,
    events: Ints,
    estimates: Estimates,
    late: tuple[Ints, Ints] | None = None,
    held: bool = False,
) -> pl.DataFrame:
    """The output's columns, in their order, for topics and files alike."""
    late_impressions, late_events = late or (np.zeros_like(events),) * 2
    forgetting = estimates.forgetting
    return pl.DataFrame({"ad_id": ad_id}).with_columns(
        **({} if campaign_id is None else {"campaign_id": campaign_id}),
        bucket_start=bucket_start,
        impressions=pl.Series(impressions),
        events=pl.Series(events),
        late_impressions=pl.Series(late_impressions),
        late_events=pl.Series(late_events),
        rate=pl.Series(estimates.rate),
        lower=pl.Series(estimates.lower),
        upper=pl.Series(estimates.upper),
        forgetting=pl.lit(None, pl.Float64) if forgetting is None else pl.Series(forgetting),
        held=pl.lit(held),
    )


@dataclass(frozen=True)
class Rows:
    """One closed bucket. The late counts are part of `impressions` and `events`."""

    keys: Texts
    start: int
    impressions: Ints
    events: Ints
    late: tuple[Ints, Ints]
    estimates: Estimates
    held: bool

    def __len__(self) -> int:
        return len(self.keys)

    def as_json(self, rows: slice = slice(None)) -> Texts:
        ids, campaigns = split_keys(self.keys.take(rows))
        rate, lower, upper, forgetting = self.estimates
        frame = row_frame(
            ids.to_series(),
            None if campaigns is None else campaigns.to_series(),
            pl.lit(spell_time(self.start)),
            self.impressions[rows],
            self.events[rows],
            Estimates(rate[rows], lower[rows], upper[rows], None if forgetting is None else forgetting[rows]),
            (self.late[0][rows], self.late[1][rows]),
            self.held,
        )
        lines = io.BytesIO()
        frame.write_ndjson(lines)
        return Texts.split(lines.getbuffer(), ord("\n"))
