"""The output: one row for each ad and bucket with any count."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt
import polars as pl

from streamproc.close.totals import Totals
from streamproc.columns.kernel import Ints, Mask
from streamproc.columns.keys import split_keys
from streamproc.columns.texts import Texts
from streamproc.estimate.fleet import Estimates

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


class Closed(NamedTuple):
    totals: Totals
    estimates: Estimates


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
    held: Mask | None = None,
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
        held=pl.lit(False) if held is None else pl.Series(held),
    )


@dataclass(frozen=True)
class Rows:
    """Closed buckets, in order of time. `counts` and `late` have a line for each input."""

    keys: Texts
    starts: Ints
    counts: Ints
    late: Ints
    estimates: Estimates
    held: Mask
    seeded: bool = False
    """From --seed-counts: the output topic does not get them."""

    @classmethod
    def of(cls, closed: Sequence[Closed], keys: Texts, bucket_seconds: int, seeded: bool) -> Self:
        """`keys` are those of all the shard's ads."""
        totals, estimates = zip(*closed, strict=True)
        buckets, held, ads, counts, late, _ = zip(*totals, strict=True)
        rate, lower, upper, forgetting = zip(*estimates, strict=True)
        sizes = list(map(len, ads))
        return cls(
            keys=keys.take(_joined(ads)),
            starts=np.repeat(np.array(buckets) * bucket_seconds, sizes),
            counts=_joined(counts),
            late=_joined(late),
            estimates=Estimates(
                _joined(rate),
                _joined(lower),
                _joined(upper),
                None if forgetting[0] is None else _joined(forgetting),
            ),
            held=np.repeat(held, sizes),
            seeded=seeded,
        )

    def __len__(self) -> int:
        return len(self.keys)

    def as_json(self, rows: slice = slice(None)) -> Texts:
        ids, campaigns = split_keys(self.keys.take(rows))
        starts = self.starts[rows]
        is_new = np.diff(starts, prepend=-1) != 0
        times = pl.Series(list(map(spell_time, starts[is_new].tolist())))
        rate, lower, upper, forgetting = self.estimates
        frame = row_frame(
            ids.to_series(),
            None if campaigns is None else campaigns.to_series(),
            pl.lit(times[0]) if len(times) == 1 else times.gather(np.cumsum(is_new) - 1),
            self.counts[0, rows],
            self.counts[1, rows],
            Estimates(rate[rows], lower[rows], upper[rows], None if forgetting is None else forgetting[rows]),
            (self.late[0, rows], self.late[1, rows]),
            self.held[rows],
        )
        lines = io.BytesIO()
        frame.write_ndjson(lines)
        return Texts.split(lines.getbuffer(), ord("\n"))


def _joined(columns: Sequence[npt.NDArray[Any]]) -> npt.NDArray[Any]:
    return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=-1)
