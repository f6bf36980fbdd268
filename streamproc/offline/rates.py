"""The output rows of a `History`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from streamproc.estimate.fleet import Estimates
from streamproc.offline.ahead import ahead
from streamproc.offline.history import History
from streamproc.offline.progress import Progress, silent
from streamproc.offline.spool import Counts
from streamproc.publish.rows import row_frame
from streamproc.settings.estimator import EstimatorSettings


def rate_rows(
    history: History, estimator: EstimatorSettings, progress: Progress = silent
) -> Iterator[pl.DataFrame]:
    """In parts, by bucket and then ad. There is always a part, so that an empty output has its columns."""
    fleet, empty = history.fleet(estimator), not len(history.numbers)
    for counts in ahead(history.stretches()):
        results = [bucket.update(fleet) for bucket in history.buckets_of(counts)]
        published = slice(np.searchsorted(counts.buckets, history.span.start), None)
        columns = [
            None if column[0] is None else np.concatenate(column)[published]
            for column in zip(*results, strict=True)
        ]
        yield _frame(history, counts.take(published), Estimates(*columns))  # type: ignore[arg-type]
        progress(
            "Estimating", np.searchsorted(history.numbers, counts.buckets[-1], "right") / len(history.numbers)
        )
    if empty:
        numbers, none = np.zeros(0, np.int64), np.zeros(0)
        yield _frame(history, Counts(numbers, numbers, none, none), Estimates(none, none, none, none))


def _frame(history: History, counts: Counts, estimates: Estimates) -> pl.DataFrame:
    ids, campaigns = history.ads[:2]
    ads = pl.Series(counts.ads.astype(np.uint32))
    events = counts.events.astype(np.int64)
    frame = row_frame(
        ids.gather(ads),
        None if campaigns is None else campaigns.gather(ads),
        pl.Series(counts.buckets * (history.bucket_seconds * 1000)).cast(pl.Datetime("ms", "UTC")),
        counts.impressions.astype(np.int64),
        events,
        estimates,
    )
    return frame if history.whole else frame.with_columns(events=counts.events)
