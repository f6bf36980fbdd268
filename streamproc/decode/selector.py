"""Turns the fields of records, whatever their format, into one input's observations.

Each step first tries the whole column at once, and looks at single values only if that fails.
"""

import hashlib
import reprlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import compress
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from streamproc.columns.kernel import Ints, Mask
from streamproc.columns.keys import CAMPAIGN_MARK, FALLBACK_ID, MAX_ID_BYTES, join_ids, make_keys
from streamproc.columns.texts import Rows, Texts
from streamproc.decode.times import EARLIEST, MAX_AHEAD, UNREADABLE, read_times
from streamproc.settings.records import Fields

Column = Sequence[Any] | Texts | Ints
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

    def take(self, rows: Rows) -> "Observations":
        counts, event_ids = (None if column is None else column[rows] for column in self[3:])
        return Observations(self.places[rows], self.keys.take(rows), self.times[rows], counts, event_ids)


class Selector:
    def __init__(self, fields: Fields) -> None:
        self.fields = fields
        self._allowed: dict[str, set[object]] = {}
        for path, text in fields.filters:
            self._allowed.setdefault(path, set()).update(_spellings(text))

    def select(self, columns: Mapping[str, Column], now: float) -> tuple[Observations, Rejects]:
        """`columns` has each of `fields.paths`. A record that a filter leaves out is in neither result."""
        fields = self.fields
        places = np.arange(len(columns[fields.time]))
        if self._allowed:
            masks = [_among(columns[path], allowed) for path, allowed in self._allowed.items()]
            wanted = np.logical_and.reduce(masks)
            if not wanted.all():
                places, columns = places[wanted], {p: _some(columns[p], wanted) for p in fields.paths}
        rejects: Rejects = {}

        def ids(path: str) -> Texts:
            return _ids(columns[path], path, rejects)

        ads = join_ids([ids(path) for path in fields.ad])
        keys = make_keys(ads, ids(fields.campaign) if fields.campaign else None)
        times = _times(columns[fields.time], fields.time, now, rejects)
        counts = _counts(columns[fields.count], fields.count, rejects) if fields.count else None
        event_ids = _hashes(keys, ids(fields.event_id)) if fields.event_id else None
        seen = Observations(places, keys, times, counts, event_ids)
        if rejects:
            seen = seen.take(np.delete(np.arange(len(places)), list(rejects)))
        return seen, {int(places[row]): reason for row, reason in rejects.items()}


def _spellings(text: str) -> set[object]:
    """The values that a filter's text matches: `1` is also the number, and `true` the boolean."""
    if text.lower() in ("true", "false"):
        return {text, text.lower(), text.title(), text.upper(), text.lower() == "true"}
    for number in (int, float):
        with suppress(ValueError):
            return {text, number(text)}
    return {text}


def _values(column: Column) -> Sequence[Any]:
    if isinstance(column, Texts):
        raw = map(column.__getitem__, range(len(column)))
        return [None if value is None else value.decode(errors="surrogateescape") for value in raw]
    return column.tolist() if isinstance(column, np.ndarray) else column


def _some(column: Column, wanted: Mask) -> Column:
    if isinstance(column, Texts):
        return column.take(wanted)
    return column[wanted] if isinstance(column, np.ndarray) else list(compress(column, wanted.tolist()))


def _among(column: Column, allowed: set[object]) -> Mask:
    values = _values(column)
    with suppress(TypeError):
        return np.frombuffer(bytes(map(allowed.__contains__, values)), np.bool_)
    return np.array([isinstance(value, str | int | float) and value in allowed for value in values])


def _complaint(path: str, value: Any, problem: str) -> str:
    return f"{path} is missing" if value is None else f"{path} {problem}: {reprlib.repr(value)}"


def _ids(column: Column, path: str, rejects: Rejects) -> Texts:
    with suppress(TypeError, ValueError):
        if isinstance(column, Texts):
            texts = column.packed()
        else:
            values = _values(column)
            numeric = values and type(values[0]) is int and set(map(type, values)) <= {int, str}
            texts = Texts.of(list(map(str, values)) if numeric else values)
        lengths = texts.lengths
        if (
            lengths.min(initial=1) > 0
            and lengths.max(initial=0) <= MAX_ID_BYTES
            and np.count_nonzero(texts.data <= ord(CAMPAIGN_MARK)) == len(texts)
            and not ((lengths == len(FALLBACK_ID)).any() and FALLBACK_ID.encode() in texts.data.tobytes())
            and (not isinstance(column, Texts) or texts.buffer_is_utf8())
        ):
            return texts
    strings = list(_values(column))
    for row, value in enumerate(strings):
        # Short printable strings are most of any column, and need no closer look.
        if not (type(value) is str and 0 < len(value) < 256 and value.isprintable() and value != FALLBACK_ID):
            try:
                strings[row] = _id(value)
            except ValueError as problem:
                strings[row] = ""
                rejects.setdefault(row, _complaint(path, value, str(problem)))
    return Texts.of(strings)


def _id(value: Any) -> str:
    if type(value) not in (str, int, UUID):
        raise ValueError("is not a string or a whole number")
    text = str(value)
    try:
        size = len(text.encode())
    except UnicodeError:
        raise ValueError("is not UTF-8") from None
    if not 0 < size <= MAX_ID_BYTES:
        raise ValueError(f"is longer than {MAX_ID_BYTES} bytes" if size else "is empty")
    if "\0" in text or CAMPAIGN_MARK in text:
        raise ValueError("holds the character U+0000 or U+0001")
    if text == FALLBACK_ID:
        raise ValueError("is reserved")
    return text


def _times(column: Column, path: str, now: float, rejects: Rejects) -> Ints:
    values = _values(column) if isinstance(column, Texts) else column
    times = read_times(values)
    for row in np.flatnonzero((times < EARLIEST) | (times > int(now) + MAX_AHEAD)).tolist():
        problem = "is before 2000" if times[row] < EARLIEST else "is more than a day ahead"
        value = int(values[row]) if isinstance(values, np.ndarray) else values[row]
        rejects.setdefault(
            row, _complaint(path, value, "is no time" if times[row] == UNREADABLE else problem)
        )
    return times


def _counts(column: Column, path: str, rejects: Rejects) -> Ints:
    values = _values(column)
    numbers = None
    with suppress(OverflowError):
        if set(map(type, values)) <= {int, bool}:
            numbers = np.fromiter(values, np.float64, len(values))
    if numbers is None:
        numbers = np.fromiter(map(_count, values), np.float64, len(values))
    good = (numbers >= 0) & (numbers <= MAX_COUNT) & (numbers == np.floor(numbers))
    for row in np.flatnonzero(~good).tolist():
        rejects.setdefault(row, _complaint(path, values[row], f"is no whole number from 0 to {MAX_COUNT:,}"))
    return np.where(good, numbers, 0).astype(np.int64)


def _count(value: Any) -> float:
    with suppress(ValueError, OverflowError):
        # In text, 1.000 may be a thousand.
        if isinstance(value, str):
            return float(int(value.removesuffix(".0")))
        if isinstance(value, int | float | Decimal):
            return float(value)
    return -1


def _hashes(keys: Texts, event_ids: Texts) -> Ints:
    pairs = map("\0".join, zip(keys.to_list(), event_ids.to_list(), strict=True))
    digests = bytearray().join(hashlib.blake2b(pair.encode(), digest_size=8).digest() for pair in pairs)
    return np.frombuffer(digests, "<i8")
