"""Takes one path from parsed Protobuf messages.

Protobuf reads a field that was never set as zero. Where the schema lets us tell, such a field is missing
here, as in JSON, or has the schema's own default. A plain proto3 field does not let us: its zero is
a count of none, `false`, or the enum's first name, but never an id.
"""

from operator import attrgetter
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

_WRAPPERS = "google/protobuf/wrappers.proto"
_UNSET = 0.0
"""Counts and filters as 0, but is no id. Else events without an id would be each other's duplicates."""


class FieldReader:
    def __init__(self, message: Any, path: str) -> None:
        self._fields: list[Any] = []
        self._key: str | None = None
        """The key, if the path ends in a map."""
        names = path.split(".")
        while names and message:
            name = names.pop(0)
            field = message.fields_by_name.get(name) or message.fields_by_camelcase_name.get(name)
            if field is None:
                self._fields = []
                return
            self._fields.append(field)
            message = field.message_type
            if field.is_repeated:
                is_map = message and message.GetOptions().map_entry
                if is_map and len(names) == 1 and message.fields[0].type == FieldDescriptor.TYPE_STRING:
                    self._key = names.pop()
                break
        self._leaf = self._fields[-1]
        self._wrapped = False
        if names:
            self._fields = []
        elif self._key is not None:
            self._leaf = message.fields[1]
        elif message and not self._leaf.is_repeated:
            self._wrapped = message.file.name == _WRAPPERS or message.full_name == "google.protobuf.Timestamp"
            self._leaf = message.fields[0] if self._wrapped else self._leaf

    def column(self, messages: list[Any]) -> list[Any]:
        if not self._fields:
            return [None] * len(messages)
        leaf, names = self._leaf, [field.name for field in self._fields]
        values = list(map(attrgetter(".".join(names + [leaf.name] * self._wrapped)), messages))
        if self._key is not None:
            values = [entries.get(self._key) for entries in values]
        elif leaf.is_repeated:
            return list(map(list, values))
        elif leaf.message_type:
            self._mark_missing(messages, values, list(range(len(values))))
        elif (zero := leaf.default_value) in values:
            rows = [row for row, value in enumerate(values) if value == zero]
            if type(zero) is int and not (leaf.has_presence or leaf.enum_type or self._wrapped):
                for row in rows:
                    values[row] = _UNSET
            self._mark_missing(messages, values, rows)
        if leaf.enum_type:
            symbols = {value.number: value.name for value in reversed(leaf.enum_type.values)}
            return list(map(symbols.get, values, values))
        if leaf.type == FieldDescriptor.TYPE_BYTES:
            return [value if value is None else value.decode(errors="surrogateescape") for value in values]
        return values

    def _mark_missing(self, messages: list[Any], values: list[Any], rows: list[int]) -> None:
        for depth, field in enumerate(self._fields):
            if field.has_presence and not field.has_default_value:
                way = ".".join(above.name for above in self._fields[:depth])
                holders = map(messages.__getitem__, rows)
                for row, holder in zip(rows, map(attrgetter(way), holders) if way else holders, strict=True):
                    if not holder.HasField(field.name):
                        values[row] = None
