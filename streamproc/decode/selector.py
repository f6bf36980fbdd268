"""Turns the fields of records, whatever their format, into one input's observations.

Each step works on whole columns, and looks at single values only where they are bad or of a rare type.
"""

import hashlib
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamproc.columns.index import Index
from streamproc.columns.kernel import Ints, Mask
from streamproc.columns.keys import CAMPAIGN_MARK, FALLBACK_ID, MAX_ID_BYTES, join_ids, make_keys
from streamproc.columns.texts import Selection, Texts, as_bytes
from streamproc.decode.scalars import BOOLEAN, FLOAT, INTEGER, OTHER, TEXT, Scalars
from streamproc.decode.times import EARLIEST, MAX_AHEAD, UNREADABLE, distinct_seconds, read_times
from streamproc.settings.records import Fields

Column = Scalars | Sequence[Any] | Texts | Ints
"""Plain values, with None for a missing one; or Kafka's own keys or timestamps."""
Rejects = dict[int, str]
"""The reason for each bad record, by its place in the columns."""

MAX_COUNT = 10**10


class Observations(NamedTuple):
    """Good records. `places` says where each stood in the columns."""

    places: Ints
    keys: Texts
    times: Ints
    counts: Ints | None
    event_ids: Ints | None
    """64-bit hashes of the ad's key and the event's id."""

    def take(self, rows: Selection) -> "Observations":
        counts, event_ids = (None if column is None else column[rows] for column in self[3:])
        return Observations(self.places[rows], self.keys.take(rows), self.times[rows], counts, event_ids)


class Selector:
    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self._allowed: dict[str, list[str]] = {}
        for path, text in fields.filters:
            self._allowed.setdefault(path, []).append(text)

    def select(self, columns: Mapping[str, Column], now: float) -> tuple[Observations, Rejects]:
        """`columns` has each of `fields.paths`. A record that a filter leaves out is in neither result."""
        fields = self.fields
        values = {path: Scalars.of(columns[path]) for path in fields.paths}
        places = np.arange(len(values[fields.time]))
        if self._allowed:
            wanted = np.logical_and.reduce([_among(values[p], texts) for p, texts in self._allowed.items()])
            if not wanted.all():
                places = places[wanted]
                values = {path: column.take(places) for path, column in values.items()}
        rejects: Rejects = {}

        def ids(path: str) -> Texts:
            return _ids(values[path], path, rejects)

        ads = join_ids([ids(path) for path in fields.ad])
        keys = make_keys(ads, ids(fields.campaign) if fields.campaign else None)
        times = _times(values[fields.time], fields.time, now, rejects)
        counts = _counts(values[fields.count], fields.count, rejects) if fields.count else None
        event_ids = _hashes(keys, ids(fields.event_id)) if fields.event_id else None
        seen = Observations(places, keys, times, counts, event_ids)
        if rejects:
            seen = seen.take(np.delete(np.arange(len(places)), list(rejects)))
        return seen, {int(places[row]): reason for row, reason in rejects.items()}


def _among(column: Scalars, allowed: list[str]) -> Mask:
    """`1` also matches the number and `true` the boolean, which equals it."""
    texts = Index()
    numbers: list[int | float] = []
    for text in allowed:
        is_truth = text.lower() in ("true", "false")
        spellings = [text, text.lower(), text.title(), text.upper()] if is_truth else [text]
        texts.rows(Texts.of_bytes([spelling.encode(errors="surrogateescape") for spelling in spellings]))
        with suppress(ValueError):
            numbers.append(
                int(text.lower() == "true") if is_truth else float(text) if "." in text else int(text)
            )
    kinds, found = column.kinds, np.zeros(len(column), np.bool_)
    rows = np.flatnonzero(kinds == TEXT)
    found[rows] = texts.find(column.spans.take(rows)) >= 0
    for number in numbers:
        found |= ((kinds == INTEGER) | (kinds == BOOLEAN)) & (column.numbers == number)
        found |= (kinds == FLOAT) & (column.floats == number)
    for row in np.flatnonzero(kinds == OTHER).tolist():
        found[row] = isinstance(column[row], int) and column[row] in numbers
    return found


def _reject(column: Scalars, row: int, path: str, problem: str, rejects: Rejects) -> None:
    value = column[row]
    rejects.setdefault(
        row, f"{path} is missing" if value is None else f"{path} {problem}: {reprlib.repr(value)}"
    )


def _ids(column: Scalars, path: str, rejects: Rejects) -> Texts:
    """A rejected id is left empty."""
    texts = _spelt(column).packed()
    lengths = texts.lengths
    odd = (lengths == 0) | (lengths > MAX_ID_BYTES)
    strange = texts.data <= ord(CAMPAIGN_MARK)
    if not texts.buffer_is_utf8():
        strange |= texts.data >= 128
    if np.count_nonzero(strange) > len(texts):
        strange[texts.ends] = False
        odd[np.searchsorted(texts.ends, np.flatnonzero(strange))] = True
    if (lengths == len(FALLBACK_ID)).any() and FALLBACK_ID.encode() in texts.data.tobytes():
        odd |= lengths == len(FALLBACK_ID)
    for row in np.flatnonzero(odd).tolist():
        if problem := _id_problem(column[row]):
            _reject(column, row, path, problem, rejects)
            texts.ends[row] = texts.starts[row]
    return texts


def _spelt(column: Scalars) -> Texts:
    """Texts as they are, whole numbers in digits, and anything else empty."""
    spans, is_text = column.spans, column.kinds == TEXT
    if is_text.all():
        return spans
    starts, ends = spans.starts.copy(), np.where(is_text, spans.ends, spans.starts)
    rows = np.flatnonzero(column.kinds == INTEGER)
    wide = [row for row in np.flatnonzero(column.kinds == OTHER).tolist() if type(column[row]) is int]
    numbers = column.numbers[rows].tolist() + [column[row] for row in wide]
    if not numbers:
        return Texts(spans.data, starts, ends)
    digits, rows = (
        Texts.split(msgspec.json.encode(numbers)[1:-1] + b",", ord(",")),
        np.append(rows, wide).astype(int),
    )
    starts[rows], ends[rows] = digits.starts + len(spans.data), digits.ends + len(spans.data)
    return Texts(as_bytes(np.concatenate([spans.data, digits.data])), starts, ends)


def _id_problem(value: Any) -> str | None:
    if type(value) not in (str, int):
        return "is not a string or a whole number"
    text = str(value)
    try:
        size = len(text.encode())
    except UnicodeError:
        return "is not UTF-8"
    if not 0 < size <= MAX_ID_BYTES:
        return f"is longer than {MAX_ID_BYTES} bytes" if size else "is empty"
    if "\0" in text or CAMPAIGN_MARK in text:
        return "holds the character U+0000 or U+0001"
    return "is reserved" if text == FALLBACK_ID else None


def _times(column: Scalars, path: str, now: float, rejects: Rejects) -> Ints:
    kinds = column.kinds
    if (kinds == INTEGER).all():
        times = read_times(column.numbers)
    else:
        numbers, floats = np.where(kinds == INTEGER, column.numbers, UNREADABLE), column.floats
        fits = (kinds == FLOAT) & (np.abs(floats) < 2**63)
        numbers[fits] = floats[fits]
        times = read_times(numbers)
        if len(rows := np.flatnonzero(kinds == TEXT)):
            distinct, places = distinct_seconds(column.spans.take(rows))
            times[rows] = read_times(column.values(rows[distinct]))[places]
        if len(rows := np.flatnonzero(kinds == OTHER)):
            times[rows] = read_times(column.values(rows))
    for row in np.flatnonzero((times < EARLIEST) | (times > int(now) + MAX_AHEAD)).tolist():
        problem = "is before 2000" if times[row] < EARLIEST else "is more than a day ahead"
        _reject(column, row, path, "is no time" if times[row] == UNREADABLE else problem, rejects)
    return times


def _counts(column: Scalars, path: str, rejects: Rejects) -> Ints:
    kinds = column.kinds
    numbers = np.where((kinds == INTEGER) | (kinds == BOOLEAN), column.numbers, -1.0)
    numbers[kinds == FLOAT] = column.floats[kinds == FLOAT]
    rows = np.flatnonzero(kinds == TEXT)
    numbers[rows] = list(map(_count, column.values(rows)))
    good = (numbers >= 0) & (numbers <= MAX_COUNT) & (numbers == np.floor(numbers))
    for row in np.flatnonzero(~good).tolist():
        _reject(column, row, path, f"is no whole number from 0 to {MAX_COUNT:,}", rejects)
    return np.where(good, numbers, 0).astype(np.int64)


def _count(text: str) -> float:
    """1.000 may be a thousand, so it is no count."""
    try:
        return float(int(text.removesuffix(".0")))
    except (ValueError, OverflowError):
        return -1


def _hashes(keys: Texts, event_ids: Texts) -> Ints:
    pairs = map("\0".join, zip(keys.to_list(), event_ids.to_list(), strict=True))
    digests = bytearray().join(hashlib.blake2b(pair.encode(), digest_size=8).digest() for pair in pairs)
    return np.frombuffer(digests, "<i8")
