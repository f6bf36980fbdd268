"""Reads the wanted fields of Avro values that share a schema.

fastavro parses the schema. Strings, whole numbers, enums and booleans are then taken a column at a time
from where the walk found them, and for a field of any other type fastavro decodes the value.
"""

import io
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

import fastavro
import numpy as np

from streamproc.columns.kernel import Ints
from streamproc.columns.texts import Texts
from streamproc.count.shards import grouped
from streamproc.decode.selector import Rejects
from streamproc.registry.avro_walk import MISSING, Leaf, Walk
from streamproc.registry.client import Schema
from streamproc.registry.groups import Read, in_order


class AvroValues:
    def __init__(self, number: int, schema: Schema, paths: Sequence[str]) -> None:
        """Raises ValueError if the schema cannot be used."""
        self._paths = paths
        self._malformed = f"the value is not Avro of its schema, number {number}"
        named: dict[str, Any] = {}
        try:
            for text in (*schema.imports.values(), schema.text):
                self._schema = fastavro.parse_schema(json.loads(text, object_hook=_bare), named)
            self._walk = Walk(self._schema, named, dict(enumerate(path.split(".") for path in paths)))
        except Exception as error:  # fastavro's errors for a bad schema have no common base.
            raise ValueError(f"it is not valid Avro ({type(error).__name__}: {error})") from None
        # fastavro finds the names in a record's own schema, and a union at the top has none.
        whole = {
            "type": "record",
            "name": "streamproc.Value",
            "fields": [{"name": "value", "type": self._schema}],
        }
        self._whole = whole | {"__fastavro_parsed": True, "__named_schemas": named}

    def read(self, values: Texts) -> Read:
        bad, found = self._walk.find(values)
        rejects = dict.fromkeys(bad.tolist(), self._malformed)
        columns = {}
        for path, (leaves, numbers, ends) in zip(self._paths, found, strict=True):
            parts = []
            for leaf, rows in grouped(leaves):
                if leaf == MISSING:
                    part: list[Any] | None = [None] * len(rows)
                else:
                    part = _simple(self._walk.leaves[leaf].schema, values, numbers[rows], ends[rows])
                if part is None:
                    part = [
                        self._decoded(self._walk.leaves[leaf], values, row, rejects) for row in rows.tolist()
                    ]
                parts.append((rows, part))
            columns[path] = in_order(parts)
        for row in rejects:
            for column in columns.values():
                column[row] = None
        return columns, rejects

    def _decoded(self, leaf: Leaf, values: Texts, row: int, rejects: Rejects) -> Any:
        try:
            value: Any = fastavro.schemaless_reader(
                io.BytesIO(values[row] or b""), self._whole, None, handle_unicode_errors="surrogateescape"
            )
        except (ValueError, ArithmeticError):  # A date or decimal out of range.
            rejects[row] = self._malformed
            return None
        for key in ("value", *leaf.keys):
            value = value.get(key) if isinstance(value, dict) else None
        if not isinstance(value, bytes):
            return value
        if leaf.schema.get("uuid") and len(value) == 16:
            return str(UUID(bytes=value))
        return value.decode(errors="surrogateescape")


def _bare(node: dict[str, Any]) -> dict[str, Any]:
    """Drops what we have no use for and fastavro could trip over.

    A value holds every field, so it needs no default; and Java takes defaults that fastavro refuses.
    A timestamp is best left a number, whose size tells its unit.
    """
    node.pop("default", None)
    if node.get("logicalType") not in ("date", "decimal"):
        node["uuid"] = node.pop("logicalType", None) == "uuid"
    return node


def _simple(schema: dict[str, Any], values: Texts, numbers: Ints, ends: Ints) -> list[Any] | None:
    """The fields, if their type is simple. Each starts with the varint in `numbers`, which ends at `ends`."""
    match schema["type"], schema.get("logicalType"):
        case "string" | "bytes", None:
            texts = Texts(values.data, ends, ends + numbers)
            with suppress(UnicodeError):
                if len(strings := texts.to_list()) == len(texts):
                    return strings
            return [(texts[row] or b"").decode(errors="surrogateescape") for row in range(len(texts))]
        case "int" | "long", None:
            whole: list[int] = numbers.tolist()
            return whole
        case "enum", _:
            return list(map(schema["symbols"].__getitem__, numbers.tolist()))
        case "boolean", _:
            flags: list[bool] = np.not_equal(numbers, 0).tolist()
            return flags
    return None
