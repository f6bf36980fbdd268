"""`estimate` for notebooks: DataFrames in, a DataFrame out."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import polars as pl
from pydantic import ValidationError

from streamproc.errors import InputError, SettingsError
from streamproc.offline.rates import rate_rows
from streamproc.offline.sources import read_history
from streamproc.settings.estimator import EstimatorSettings
from streamproc.settings.history import HistorySettings

log = logging.getLogger(__name__)


class _Options(HistorySettings, EstimatorSettings):
    pass


def estimate_rates(
    counts: Any = None,
    *,
    impressions: Any = None,
    events: Any = None,
    seed_counts: Any = None,
    **options: Any,
) -> pl.DataFrame:
    """The rows of `streamproc estimate`, from `counts`, or from logs of `impressions` and `events`.

    Each input is a polars or pandas DataFrame, a dict of columns, or a path. `options` are the
    command's, spelled as in `sigma_ref=0.1` and `from_="2026-01-01"`. Rows that are left out are
    logged as warnings.

    >>> counts = {"ad_id": ["a", "a"], "day": ["2026-01-01", "2026-01-02"],
    ...           "impressions": [1000, 1000], "events": [30, 10]}
    >>> estimate_rates(counts)["rate"].round(3).to_list()
    [0.03, 0.019]
    """
    given = {"counts": counts, "impressions": impressions, "events": events, "seed_counts": seed_counts}
    frames: dict[str, pl.DataFrame] = {}
    for name, data in given.items():
        if isinstance(data, str | os.PathLike):
            options[name] = os.fspath(data)
        elif data is not None:
            frames[name] = (
                frames["impressions"] if name == "events" and data is impressions else _frame(name, data)
            )
    try:
        settings = _Options(**options)
    except ValidationError as error:
        problem = error.errors()[0]
        raise SettingsError(": ".join([*map(str, problem["loc"]), problem["msg"]])) from None
    if seed_counts is not None and not settings.from_:
        raise SettingsError("seed_counts needs from_, the time at which the inputs take over from it")
    with read_history(settings, frames=frames) as history:
        rows = pl.concat(rate_rows(history, settings))
    for note in history.notes:
        log.warning("%s", note)
    return rows


def _frame(name: str, data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    try:
        if type(data).__module__.startswith("pandas"):
            # A groupby leaves the ad and the time in the index.
            return pl.from_pandas(data, include_index=any(data.index.names))
        return pl.DataFrame(dict(data) if isinstance(data, Mapping) else data)
    except (TypeError, ValueError, ImportError, pl.exceptions.PolarsError) as error:
        raise InputError(f"cannot make a table of {name}: {error}") from error
