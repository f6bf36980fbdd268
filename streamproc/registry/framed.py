"""Confluent's framing: a zero byte, a schema's id in four bytes, and the value as that schema wrote it.

Each value is read with its own schema, so the result never depends on which version is the latest. No
JSON text starts with a zero byte, so plain JSON may share the topic.
"""

import time
from collections.abc import Callable, Sequence

import numpy as np

from streamproc.columns.arrays import grouped
from streamproc.columns.texts import Texts
from streamproc.decode.decoder import Format
from streamproc.decode.json_values import JsonValues
from streamproc.registry.client import Registry, Schema
from streamproc.registry.groups import Read, merged, refused

HEADER = 5
WAIT_SECONDS = 2.0
"""The longest that one `read` waits for the registry."""
UNKNOWN_SECONDS = 10
"""How long an id is taken to be unknown before the registry is asked again."""
_UNFRAMED, _CUT = -1, -2


class FramedValues:
    def __init__(
        self, registry: Registry, paths: Sequence[str], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._registry, self._paths, self._clock = registry, list(paths), clock
        self._json = JsonValues(paths)
        self._readers: dict[int, Format | str] = {
            _UNFRAMED: self._json,
            _CUT: "the value ends inside its Schema Registry header",
        }
        self._unknown: dict[int, float] = {}
        self._interrupted = False

    def read(self, values: Texts) -> Read:
        numbers = np.full(len(values), _UNFRAMED)
        filled = np.flatnonzero(values.lengths > 0)
        framed = filled[values.data[values.starts[filled]] == 0]
        numbers[framed] = _CUT
        whole = framed[values.lengths[framed] >= HEADER]
        numbers[whole] = values.data[values.starts[whole, None] + np.arange(1, HEADER)].view(">u4")[:, 0]
        groups = grouped(numbers)

        parts = []
        for (number, rows), reader in zip(groups, self._look_up([n for n, _ in groups]), strict=True):
            if isinstance(reader, str):
                parts.append((rows, refused(self._paths, len(rows), reader)))
            else:
                starts = values.starts[rows] + (0 if number == _UNFRAMED else HEADER)
                parts.append((rows, reader.read(Texts(values.data, starts, values.ends[rows]))))
        return merged(self._paths, parts)

    def _look_up(self, numbers: list[int]) -> list[Format | str]:
        """For each id its reader, or why its values are refused."""
        now = self._clock()
        # Nothing is forgotten between attempts at the same values, so each attempt gets further.
        if not self._interrupted:
            self._unknown = {n: since for n, since in self._unknown.items() if now < since + UNKNOWN_SECONDS}
        self._interrupted = True
        for number in numbers:
            if number not in self._readers and number not in self._unknown:
                if schema := self._registry.schema(number, max(now + WAIT_SECONDS - self._clock(), 0)):
                    self._readers[number] = self._reader(number, schema)
                else:
                    self._unknown[number] = self._clock()
        self._interrupted = False
        return [self._readers.get(n, f"the Schema Registry has no schema {n}") for n in numbers]

    def _reader(self, number: int, schema: Schema) -> Format | str:
        try:
            if schema.kind == "AVRO":
                from streamproc.registry.avro import AvroValues

                return AvroValues(number, schema, self._paths)
            if schema.kind == "PROTOBUF":
                from streamproc.registry.protobuf import ProtobufValues

                return ProtobufValues(number, schema, self._paths)
        except ValueError as problem:
            return f"schema {number} cannot be used: {problem}"
        return (
            self._json if schema.kind == "JSON" else f"schema {number} is of the unknown type {schema.kind}"
        )
