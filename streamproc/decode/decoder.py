"""Decodes one topic's records for the inputs that it carries: one, or both."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from streamproc.columns.kernel import Ints
from streamproc.columns.texts import Texts
from streamproc.decode.json_values import JsonValues
from streamproc.decode.selector import Column, Observations, Rejects, Selector
from streamproc.settings.records import KAFKA_KEY, KAFKA_TIMESTAMP, Fields, Side

MAX_VALUE_BYTES = 8 << 20


class Format(Protocol):
    def read(self, values: Texts) -> tuple[Mapping[str, Column], Rejects]:
        """A column for each path, with None for missing fields and rejected values."""


Formats = Callable[[Sequence[str]], Format]
"""Makes the reader of values, given the paths that are wanted."""


class TryLater(Exception):
    """Raised by a format that cannot tell yet whether a value is good. It makes no dead letter."""


class Decoded(NamedTuple):
    """Each record is a tombstone, rejected, left out by the filters, or seen by one input or both."""

    seen: dict[Side, Observations]
    rejects: Rejects
    tombstones: Ints


class Decoder:
    def __init__(self, inputs: Sequence[Fields], formats: Formats = JsonValues) -> None:
        self._selectors = [Selector(fields) for fields in inputs]
        paths = {path for fields in inputs for path in fields.paths} - {KAFKA_KEY, KAFKA_TIMESTAMP}
        self._format = formats(sorted(paths)) if paths else None

    def decode(
        self, values: Texts, now: float, keys: Texts | None = None, timestamps: Ints | None = None
    ) -> Decoded:
        lengths = values.lengths
        huge = np.flatnonzero(lengths > MAX_VALUE_BYTES).tolist()
        rejects = dict.fromkeys(huge, f"the value is larger than {MAX_VALUE_BYTES >> 20} MiB")
        places = np.flatnonzero((lengths >= 0) & (lengths <= MAX_VALUE_BYTES))
        rows = slice(None) if len(places) == len(values) else places
        columns: dict[str, Column] = {}
        unread: Rejects = {}
        if self._format:
            parsed, unread = self._format.read(values.take(rows))
            columns.update(parsed)
        columns[KAFKA_KEY] = [None] * len(places) if keys is None else keys.take(rows)
        columns[KAFKA_TIMESTAMP] = [None] * len(places) if timestamps is None else timestamps[rows]

        seen, bad = {}, {}
        for selector in self._selectors:
            seen[selector.fields.side], own = selector.select(columns, now)
            bad.update(own)
        bad.update(unread)
        for side, observations in seen.items():
            if bad:
                observations = observations.take(~np.isin(observations.places, list(bad)))
            seen[side] = observations._replace(places=places[observations.places])
        rejects.update((int(places[row]), reason) for row, reason in bad.items())
        return Decoded(seen, rejects, np.flatnonzero(lengths < 0))
