"""One ad's rows, from a file that `estimate` or `replay` wrote."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import polars as pl

from streamproc.errors import InputError
from streamproc.files.cells import refuse
from streamproc.files.table import LINE, Table
from streamproc.files.text import is_true
from streamproc.files.times import TimeReader
from streamproc.inspect.history import History, Row
from streamproc.settings.worker import WorkerSettings

COUNTS = ("impressions", "events", "late_impressions", "late_events")
NUMBERS = ("rate", "lower", "upper", "forgetting")
COLUMNS = ("ad_id", "bucket_start", *COUNTS, *NUMBERS, "held")


def read_history_file(path: Path, settings: WorkerSettings, ad: str, campaign: str | None) -> History:
    table = Table(path, settings, COLUMNS)
    own = {name: found for name in (*COLUMNS, "campaign_id") if (found := table.find(name))}
    if missing := [name for name in COLUMNS if name not in own]:
        raise InputError(f"{path} has no column {missing[0]!r}: give a file that estimate or replay wrote")
    rows = [row for row in _rows(table, own, settings, ad) if campaign in (None, row.campaign_id)]
    return History.of(rows, is_cut=False)


def _rows(table: Table, own: dict[str, str], settings: WorkerSettings, ad: str) -> Iterator[Row]:
    time, held = own["bucket_start"], own["held"]
    reader = TimeReader(settings, lambda: (part[time] for part in table.parts(raw=[time])))

    def read_times(cells: pl.Series) -> pl.Series:
        times = reader.read(cells)
        refuse(times.is_null(), cells, "is not a time such as 2026-01-31T10:00Z")
        return times

    for part in table.parts(
        texts=[own[name] for name in ("ad_id", "campaign_id") if name in own],
        counts=[own[name] for name in COUNTS],
        numbers=[own[name] for name in NUMBERS],
        raw=[time, held],
        nullable=[own[name] for name in NUMBERS],
    ):
        if not len(part := part.filter(part[own["ad_id"]] == ad)):
            continue
        part = part.with_columns(table.convert(part, time, read_times), is_true(part[held]))
        for cells in part.iter_rows(named=True):
            fields = {name: cells[column] for name, column in own.items()}
            try:
                start = datetime.fromtimestamp(cells[time] / 1_000, UTC)
                yield msgspec.convert(fields | {"bucket_start": start}, Row)
            except (msgspec.ValidationError, ValueError) as error:
                raise InputError(f"{table.where(cells[LINE])} is no row of estimates: {error}") from None
