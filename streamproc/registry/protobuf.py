"""Reads the wanted fields of Protobuf values that share a schema.

A value starts with the indexes of its message type in the schema's file. Values of one type are parsed
in one call, as the items of a repeated field. That is exact, since each item is bounded by its length.
"""

import base64
import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError

from streamproc.columns.texts import Texts
from streamproc.decode.selector import Rejects
from streamproc.registry.client import Schema
from streamproc.registry.groups import Read, merged, refused
from streamproc.registry.protobuf_fields import FieldReader

_ITEM_TAG = 0x0A  # Field 1, with a length.
_LENGTH_BYTES = 4
_BLOCK = 256  # Holding many more messages at once wakes the garbage collector, at several times the cost.
_ROOT = "streamproc/schema.proto"
# The registry has these built in, and so does not list them as references. We read nothing of them.
_CONFLUENT = {
    "confluent/meta.proto": FileDescriptorProto(),
    "confluent/type/decimal.proto": FileDescriptorProto(
        package="confluent.type", message_type=[DescriptorProto(name="Decimal")]
    ),
    "confluent/type/variant.proto": FileDescriptorProto(
        package="confluent.type", message_type=[DescriptorProto(name="Variant")]
    ),
}
_CONFLUENT["confluent/types/decimal.proto"] = _CONFLUENT["confluent/type/decimal.proto"]


class ProtobufValues:
    def __init__(self, number: int, schema: Schema, paths: Sequence[str]) -> None:
        """Raises ValueError if the schema cannot be used."""
        self._number, self._paths = number, paths
        self._pool = descriptor_pool.DescriptorPool()
        try:
            root = _load(self._pool, _ROOT, {**schema.imports, _ROOT: schema.text}, set())
        except (DecodeError, TypeError, ImportError) as error:
            raise ValueError(f"it is not valid Protobuf ({error})") from None
        self._names = dict(_message_names(root.message_type, root.package, ()))
        self._header_sizes = sorted(set(map(len, self._names)))
        self._messages: dict[str, _Messages] = {}

    def read(self, values: Texts) -> Read:
        parts, strays = [], []
        left = np.ones(len(values), np.bool_)
        row = 0
        while row < len(left) and left[row := row + int(left[row:].argmax())]:
            value = values[row] or b""
            if header := next((value[:n] for n in self._header_sizes if value[:n] in self._names), None):
                rows = np.flatnonzero(left & (values.lengths >= len(header)))
                for place, byte in enumerate(header):
                    rows = rows[values.data[values.starts[rows] + place] == byte]
                bodies = Texts(values.data, values.starts[rows] + len(header), values.ends[rows])
                parts.append((rows, self._reader(self._names[header]).read(bodies)))
                left[rows] = False
            else:
                strays.append(row)
            row += 1
        if strays:
            reason = f"the value names no message type of its schema, number {self._number}"
            parts.append((np.array(strays), refused(self._paths, len(strays), reason)))
        return merged(self._paths, parts)

    def _reader(self, name: str) -> "_Messages":
        if name not in self._messages:
            package = f"streamproc.items{len(self._messages)}"
            item = FieldDescriptorProto(name="items", number=1, type_name=f".{name}")
            item.label, item.type = item.LABEL_REPEATED, item.TYPE_MESSAGE
            holder = DescriptorProto(name="Items", field=[item])
            self._pool.Add(
                FileDescriptorProto(name=package, package=package, dependency=[_ROOT], message_type=[holder])
            )
            items = message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"{package}.Items"))
            malformed = f"the value is not a Protobuf {name} of its schema, number {self._number}"
            self._messages[name] = _Messages(items, self._paths, malformed)
        return self._messages[name]


class _Messages:
    """Reads values of one message type, each of which has its header before it in the buffer."""

    def __init__(self, items: Any, paths: Sequence[str], malformed: str) -> None:
        self._items, self._malformed = items, malformed
        message = items.DESCRIPTOR.fields[0].message_type
        self._fields = {path: FieldReader(message, path) for path in paths}

    def read(self, bodies: Texts) -> Read:
        # The end of each header becomes the item's length, as a padded varint, and the next tag follows it.
        items = Texts(bodies.data, bodies.starts - _LENGTH_BYTES, bodies.ends).packed(_ITEM_TAG)
        data = np.roll(items.data, 1)
        for place in range(_LENGTH_BYTES):
            more = 0x80 if place + 1 < _LENGTH_BYTES else 0
            data[items.starts + 1 + place] = (bodies.lengths >> 7 * place) & 0x7F | more
        edges = np.append(items.starts, len(data))
        columns: dict[str, list[Any]] = {path: [] for path in self._fields}
        rejects: Rejects = {}
        blocks = [(first, min(first + _BLOCK, len(bodies))) for first in range(0, len(bodies), _BLOCK)][::-1]
        while blocks:
            first, stop = blocks.pop()
            try:
                messages = self._items.FromString(data[edges[first] : edges[stop]].tobytes()).items[:]
            except DecodeError:
                if stop - first > 1:
                    blocks += [((first + stop) // 2, stop), (first, (first + stop) // 2)]
                    continue
                messages, rejects[first] = [], self._malformed
            for path, field in self._fields.items():
                columns[path] += field.column(messages) if messages else [None]
        return columns, rejects


def _load(pool: Any, name: str, texts: Mapping[str, str], loaded: set[str]) -> FileDescriptorProto:
    """Adds a file to the pool, after all that it imports."""
    loaded.add(name)
    file = FileDescriptorProto()
    if name in texts:
        try:
            file.ParseFromString(base64.b64decode(texts[name], validate=True))
        except ValueError:
            raise ValueError("the registry sends it as text, and must support format=serialized") from None
    elif name in _CONFLUENT:
        file.CopyFrom(_CONFLUENT[name])
    elif re.fullmatch(r"google/(protobuf|type)/\w+\.proto", name):
        module = importlib.import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
        module.DESCRIPTOR.CopyToProto(file)
    else:
        raise ValueError(f"it imports {name}, which is not among its references")
    file.name = name
    for imported in file.dependency:
        if imported not in loaded:
            _load(pool, imported, texts, loaded)
    pool.Add(file)
    return file


def _message_names(
    messages: Sequence[DescriptorProto], scope: str, above: tuple[int, ...]
) -> Iterator[tuple[bytes, str]]:
    """Each message type by its header: the number of indexes and then each, as zigzag varints."""
    for index, message in enumerate(messages):
        name, indexes = f"{scope}.{message.name}".lstrip("."), (*above, index)
        yield b"".join(map(_zigzag, (len(indexes), *indexes))), name
        if indexes == (0,):
            yield b"\0", name
        yield from _message_names(message.nested_type, name, indexes)


def _zigzag(number: int) -> bytes:
    return bytes([number * 2]) if number < 64 else bytes([number * 2 & 0x7F | 0x80, number >> 6])
