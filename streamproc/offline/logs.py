"""Raw logs, counted as a topic's records are. What would be a dead letter is left out and reported."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streamproc.columns.kernel import Ints
from streamproc.columns.texts import Texts
from streamproc.count.dead_share import DeadShare
from streamproc.count.tally import Tally
from streamproc.decode.decoder import Decoder
from streamproc.decode.scalars import Scalars
from streamproc.decode.selector import Column, Observations, Rejects, Selector
from streamproc.errors import InputError
from streamproc.files.notes import counted
from streamproc.files.table import LINE, Table
from streamproc.files.text import plain_value
from streamproc.files.times import TimeReader
from streamproc.files.typed import JsonLines
from streamproc.offline.ahead import ahead
from streamproc.offline.history import History
from streamproc.offline.progress import Progress
from streamproc.settings.history import SeedSettings
from streamproc.settings.records import Fields, Side

TALLY_CELLS = 1_000_000

Part = tuple[dict[Side, Observations], Rejects, Ints]
"""What each input saw, the bad records, and every record's line."""


def count_log(
    data: Path | pl.DataFrame,
    sides: Sequence[Side],
    history: History,
    max_dead_share: float,
    progress: Progress,
) -> None:
    """Adds a log that carries one input, or both."""
    settings = history.settings
    inputs = [settings.fields(side) for side in sides]
    table = Table(data, settings, [path for fields in inputs for path in fields.paths])
    source = table.source
    parts = (
        _json_parts(source, inputs)
        if isinstance(source, JsonLines)
        else _table_parts(table, inputs, settings)
    )
    tallies = {side: Tally(settings.bucket, history.span) for side in sides}
    good = dict.fromkeys(sides, 0)
    records = outside = rejected = 0
    first_reject, dead = "", DeadShare(max_dead_share)
    for seen, rejects, lines in ahead(parts):
        records, rejected = records + len(lines), rejected + len(rejects)
        if rejects and not first_reject:
            first_reject = f"{table.where(lines[min(rejects)])}: {rejects[min(rejects)]}"
        dead.note(0, len(lines), ((row, int(lines[row]), 1) for row in sorted(rejects)))
        if dead.exceeded:
            raise InputError(
                f"{table.where(dead.doubt_from or 1)}: too many records are bad from here on "
                f"({rejects[max(rejects)]}): check the field options, or raise --max-dead-share"
            )
        for side, tally in tallies.items():
            good[side] += len(seen[side].times)
            outside += tally.add(seen[side])
            if len(tally) > TALLY_CELLS:
                _drain(tally, side, history)
        progress(f"Reading {table.name}", source.done)
    if rejected and not any(good.values()):
        raise InputError(f"{first_reject}; no record could be counted: see --ad-field and --time-field")
    notes = history.notes
    notes += table.notes
    if rejected:
        notes.append(f"left out {rejected:,} of {records:,} records, such as {first_reject}")
    if not records:
        notes.append(f"{table.name} has no records")
    if outside:
        notes.append(f"{table.name}: left out {counted(outside, 'record{s}')} outside --from and --until")
    for side, tally in tallies.items():
        _drain(tally, side, history)
        if records and not good[side]:
            notes.append(f"{table.name}: no record passes the filters for {side.name.lower()}")


def _drain(tally: Tally, side: Side, history: History) -> None:
    for cells in tally.drain():
        history.add_cells(side, cells)


def _json_parts(source: JsonLines, inputs: Sequence[Fields]) -> Iterator[Part]:
    decoder, line = Decoder(inputs), 1
    for block in source.blocks():
        values = Texts.split(block, ord("\n"))
        filled = values.lengths > 0
        for row in np.flatnonzero(filled & (values.data[values.starts] <= ord(" "))).tolist():
            filled[row] = bool((values[row] or b"").strip())
        seen, rejects, _ = decoder.decode(values.take(filled), time.time())
        yield seen, rejects, np.flatnonzero(filled) + line
        line += len(values)


def _table_parts(table: Table, inputs: Sequence[Fields], settings: SeedSettings) -> Iterator[Part]:
    names = {path: table.column(path, _option(fields, path)) for fields in inputs for path in fields.paths}
    times = {names[fields.time] for fields in inputs}
    labels = {
        names[path] for fields in inputs for path in (*fields.ad, fields.campaign, fields.event_id) if path
    }
    counts = count_names = {names[fields.count] for fields in inputs if fields.count} - labels - times
    if table.source.by_hand:
        texts = set(names.values()) - times - counts
    else:
        texts, counts = labels - times, set()
    raw = set(names.values()) - texts - counts
    readers = {name: _time_reader(table, name, settings) for name in times}
    selectors = list(map(Selector, inputs))
    for part in table.parts(texts=sorted(texts), raw=sorted(raw), counts=sorted(counts)):
        columns: dict[str, Column] = {}
        for path, name in names.items():
            cells = part[name]
            if name in readers:
                columns[path] = _seconds(table.convert(part, name, readers[name].read), cells)
            elif name in counts and (cells == cells.floor()).all() and (cells < 2**53).all():
                columns[path] = cells.cast(pl.Int64).to_numpy()
            elif name in texts:
                columns[path] = _texts(cells) if name in labels else _plain_values(cells)
            elif name in count_names and cells.dtype.is_numeric():
                columns[path] = cells.fill_null(0).to_list()  # As a blank is in CSV.
            elif cells.dtype.is_signed_integer() and cells.dtype != pl.Int128 and not cells.has_nulls():
                columns[path] = cells.cast(pl.Int64).to_numpy()
            else:
                columns[path] = cells.to_list()
        selected = {selector.fields.side: selector.select(columns, time.time()) for selector in selectors}
        rejects = {row: reason for _, own in selected.values() for row, reason in own.items()}
        seen = {side: own for side, (own, _) in selected.items()}
        if rejects:
            seen = {side: own.take(~np.isin(own.places, list(rejects))) for side, own in seen.items()}
        yield seen, rejects, part[LINE].to_numpy()


def _time_reader(table: Table, name: str, settings: SeedSettings) -> TimeReader:
    return TimeReader(settings, lambda: (part[name] for part in table.parts(raw=[name])))


def _option(fields: Fields, path: str) -> str:
    roles = {
        fields.time: "time",
        fields.campaign: "campaign",
        fields.count: "count",
        fields.event_id: "event-id",
    }
    return "--ad-field" if path in fields.ad else f"--{roles[path]}-field" if path in roles else "--filter"


def _texts(cells: pl.Series) -> Column:
    try:
        return Texts.from_series(cells)
    except ValueError:
        return cells.to_list()


def _plain_values(cells: pl.Series) -> Column:
    distinct = cells.unique()
    places = cells.replace_strict(distinct, pl.Series(range(len(distinct))), return_dtype=pl.Int64)
    return Scalars.of(list(map(plain_value, distinct))).take(places.to_numpy())


def _seconds(times: pl.Series, cells: pl.Series) -> Column:
    """What could not be read goes on as it was written, for the selector to judge as it would a record's."""
    seconds = times // 1000
    if not times.has_nulls():
        return seconds.to_numpy()
    values: list[Any] = seconds.to_list()
    for row in times.is_null().arg_true():
        values[row] = cells[row]
    return values
