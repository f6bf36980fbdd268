"""Record times, as whole seconds since the Unix epoch.

A number is in seconds, milliseconds, microseconds or nanoseconds: for dates from 2000 to 5000 its size
tells which. Text is such a number, or ISO 8601. A time without an offset is in UTC.
"""

import operator
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from itertools import repeat
from typing import Any

import numpy as np

from streamproc.columns.index import Index
from streamproc.columns.kernel import Bytes, Ints, at, bare_kernel
from streamproc.columns.texts import Texts, as_bytes

UNREADABLE = -1
EARLIEST = 946_684_800  # 2000-01-01
MAX_AHEAD = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNIT_EDGES = np.array([10**11, 10**14, 10**17])


def read_times(column: Sequence[Any] | Ints) -> Ints:
    """`UNREADABLE` where a value is no time. The two quick ways give what `_number` would."""
    if isinstance(column, np.ndarray):
        return _from_any_unit(column)
    with suppress(TypeError, ValueError, OverflowError):
        return _from_any_unit(np.fromiter(column, np.int64, len(column)))
    with suppress(TypeError, ValueError, KeyError):
        if {text[4:5] for text in column} == {"-"}:
            moments = list(map(datetime.fromisoformat, column))
            epoch = _EPOCH if moments[0].tzinfo else _EPOCH.replace(tzinfo=None)
            spans = map(timedelta.total_seconds, map(operator.sub, moments, repeat(epoch)))
            return _from_any_unit(np.fromiter(spans, np.int64, len(column)).clip(max=10**11 - 1))
    return _from_any_unit(np.fromiter(map(_number, column), np.int64, len(column)))


def distinct_seconds(texts: Texts) -> tuple[Ints, Ints]:
    """Some of the rows, and for each text the place among them of one that has the same whole second.

    Reading a text takes longer than all else that is done with a record, and in a stream most are alike.
    """
    texts = texts.packed()
    data = texts.data.copy()
    _blank_fractions(data, texts.starts, texts.ends)
    index = Index()
    places = index.rows(Texts(as_bytes(data), texts.starts, texts.ends))
    rows = np.empty(len(index), np.int64)
    rows[places] = np.arange(len(places))
    return rows, places


@bare_kernel
def _blank_fractions(data: Bytes, starts: Ints, ends: Ints) -> None:
    """Zeroes the digits after `YYYY-MM-DDThh:mm:ss.`."""
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        if end - start <= 20 or data[at(start + 4)] != ord("-") or data[at(start + 19)] != ord("."):
            continue
        if data[at(start + 13)] == data[at(start + 16)] == ord(":"):
            place = start + 20
            while place < end and ord("0") <= data[at(place)] <= ord("9"):
                data[at(place)], place = ord("0"), place + 1


def _from_any_unit(numbers: Ints) -> Ints:
    if not len(numbers):
        return numbers
    low, high = numbers.min(), numbers.max()
    units = np.searchsorted(_UNIT_EDGES, (low, high), "right")
    if low > 0 and units[0] == units[1]:
        return numbers // int(1_000 ** units[0])
    seconds = numbers // 1_000 ** np.searchsorted(_UNIT_EDGES, numbers, "right")
    return np.where(numbers > 0, seconds, UNREADABLE)


def _number(value: Any) -> int:
    try:
        if isinstance(value, str):
            text = value.strip().upper()
            if text[4:5] == "-" or "T" in text:
                value = datetime.fromisoformat(text.replace(" UTC", "Z"))
            else:
                value = float(text) if "." in text or "E" in text else text
        if isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, datetime.min.time())
            seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
            return min(seconds, 10**11 - 1)
        number = int(value)
    except (TypeError, ValueError, OverflowError):
        return UNREADABLE
    return number if 0 < number < 2**63 else UNREADABLE
