"""Checks Avro values and finds their wanted fields, without building the rest.

Avro has no tags or lengths to skip by, so a value must be walked by its schema. fastavro builds every
field on the way, at several times the cost of all our other work, and trusts the counts and depths that
it reads. Here a schema becomes a list of steps, which a compiled loop follows with every bound checked.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamproc.columns.kernel import Bytes, Ints, at, inlined, kernel
from streamproc.columns.texts import Texts
from streamproc.decode.json_values import MAX_DEPTH
from streamproc.decode.records import varint

# A step is an operation and two numbers.
NUMBER = 0  # A varint from a to b.
STRING = 1  # A length, and that many bytes.
SKIP = 2  # a bytes.
BOOLEAN = 3
UNION = 4  # The number of a branch, below a. A JUMP for each branch follows.
JUMP = 5  # To step a.
ARRAY = 6  # Opens an array or map, for ITEM.
ITEM = 7  # Goes on if there is another item, or else to step a.
CALL = 8  # A record's steps, from a to their RETURN.
RETURN = 9
MARK = 10  # The field for column a stands here, and is leaf b.
KEY = 11  # Passes a map's key if it is key number a, or else goes to step b.

MISSING = -1
_SIZES = {"null": 0, "float": 4, "double": 8}
_RANGES = {"int": (-(2**31), 2**31 - 1), "long": (-(2**63), 2**63 - 1)}

Wanted = Mapping[int, list[str]]
"""For each column, the names that are left of its path."""


class Leaf(NamedTuple):
    """A place where a column's field can stand. Unions give a column several."""

    schema: dict[str, Any]
    keys: tuple[str, ...]
    """The way to it in a decoded value."""


class Walk:
    def __init__(self, schema: Any, named: Mapping[str, Any], wanted: Wanted) -> None:
        """`schema` and `named` are as fastavro parses them."""
        self.leaves: list[Leaf] = []
        self._named, self._columns = named, len(wanted)
        self._steps: list[list[int]] = []
        self._calls: list[tuple[list[int], dict[str, Any]]] = []
        self._keys: list[bytes] = []
        self._add(schema, wanted, ())
        self._step(RETURN)
        entries: dict[str, int] = {}
        while self._calls:
            call, record = self._calls.pop()
            if record["name"] not in entries:
                entries[record["name"]] = len(self._steps)
                self._add_fields(record, {}, ())
                self._step(RETURN)
            call[1] = entries[record["name"]]
        self._table, self._key_texts = np.array(self._steps, np.int64), Texts.of_bytes(self._keys)

    def find(self, values: Texts) -> tuple[Ints, Ints]:
        """The malformed rows; and by column the leaves, their starts, first varints, and varints' ends."""
        found = np.full((self._columns, 4, len(values)), MISSING)
        good, keys = np.zeros(len(values), np.int64), self._key_texts
        _walk(
            *(values.data, values.starts, values.ends),
            *(keys.data, keys.starts, keys.ends),
            self._table,
            found,
            good,
        )
        bad = np.flatnonzero(good == 0)
        found[:, 0, bad] = MISSING
        return bad, found

    def _step(self, operation: int, a: int = 0, b: int = 0) -> list[int]:
        self._steps.append([operation, a, b])
        return self._steps[-1]

    def _add(self, schema: Any, wanted: Wanted, keys: tuple[str, ...]) -> None:
        if isinstance(schema, list):
            self._add_union(schema, wanted, keys)
            return
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind = schema["type"]
        for column, names in wanted.items():
            if not names and kind != "null":
                self._step(MARK, column, len(self.leaves))
                self.leaves.append(Leaf(schema, keys))
        if kind in ("record", "error"):
            if any(wanted.values()):
                self._add_fields(schema, wanted, keys)
            else:
                self._calls.append((self._step(CALL), schema))
        elif kind in ("array", "map"):
            self._step(ARRAY)
            start, item = len(self._steps), self._step(ITEM)
            if kind == "map":
                self._add_entries(schema["values"], wanted, keys, start)
                self._step(STRING)
            self._add(schema["values" if kind == "map" else "items"], {}, ())
            self._step(JUMP, start)
            item[1] = len(self._steps)
        elif kind in ("string", "bytes"):
            self._step(STRING)
        elif kind in ("int", "long", "enum"):
            self._step(NUMBER, *(_RANGES.get(kind) or (0, len(schema["symbols"]) - 1)))
        elif kind == "boolean":
            self._step(BOOLEAN)
        elif size := schema["size"] if kind == "fixed" else _SIZES[kind]:
            self._step(SKIP, size)

    def _add_union(self, branches: list[Any], wanted: Wanted, keys: tuple[str, ...]) -> None:
        self._step(UNION, len(branches))
        exits = []
        for jump, branch in [(self._step(JUMP), branch) for branch in branches]:
            jump[1] = len(self._steps)
            self._add(branch, wanted, keys)
            exits.append(self._step(JUMP))
        for jump in exits:
            jump[1] = len(self._steps)

    def _add_entries(self, schema: Any, wanted: Wanted, keys: tuple[str, ...], next_item: int) -> None:
        """A way of its own for each wanted key of a map. Of a repeated key, the last entry holds."""
        for key in dict.fromkeys(path[0] for path in wanted.values() if path):
            below = {column: path[1:] for column, path in wanted.items() if path[:1] == [key]}
            test = self._step(KEY, len(self._keys))
            self._keys.append(key.encode(errors="surrogateescape"))
            for column in below:
                self._step(MARK, column, MISSING)
            self._add(schema, below, (*keys, key))
            self._step(JUMP, next_item)
            test[2] = len(self._steps)

    def _add_fields(self, record: dict[str, Any], wanted: Wanted, keys: tuple[str, ...]) -> None:
        """A renamed field still answers to its aliases, unless another has taken the name."""
        fields = record["fields"]
        owners = {alias: field["name"] for field in fields for alias in field.get("aliases") or ()}
        owners |= {field["name"]: field["name"] for field in fields}
        for field in fields:
            name = field["name"]
            below = {
                column: path[1:] for column, path in wanted.items() if path and owners.get(path[0]) == name
            }
            self._add(field["type"], below, (*keys, name))


@inlined
def _after_key(data: Bytes, position: int, end: int, keys: Bytes, first: int, last: int) -> int:
    """Where the string at `position` ends if it is `keys[first:last]`, and otherwise -1."""
    length, position = varint(data, position, end)
    if length != last - first or length > end - position:
        return -1
    for i in range(length):
        if data[at(position + i)] != keys[at(first + i)]:
            return -1
    return position + length


@kernel
def _walk(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    keys: Bytes,
    key_starts: Ints,
    key_ends: Ints,
    steps: Ints,
    found: Ints,
    good: Ints,
) -> None:
    # For each open record the step to return to, and for each open array the items left in its block.
    stack = np.empty(MAX_DEPTH, np.int64)
    for row in range(len(starts)):
        position, end, step, depth = starts[row], ends[row], 0, 0
        # Nulls take no bytes, so a few bytes can claim an endless array.
        for _ in range(64 * (end - position) + 4 * len(steps) + 1024):
            operation, a, b = steps[at(step), 0], steps[at(step), 1], steps[at(step), 2]
            step += 1
            if operation == NUMBER:
                number, position = varint(data, position, end)
                if not a <= number <= b:
                    break
            elif operation == STRING:
                number, position = varint(data, position, end)
                if not 0 <= number <= end - position:
                    break
                position += number
            elif operation == MARK:
                found[at(a), 0, at(row)], found[at(a), 1, at(row)] = b, position
                found[at(a), 2, at(row)], found[at(a), 3, at(row)] = varint(data, position, end)
            elif operation == SKIP:
                if not 0 <= a <= end - position:
                    break
                position += a
            elif operation == BOOLEAN:
                if position == end or data[at(position)] > 1:
                    break
                position += 1
            elif operation == UNION:
                number, position = varint(data, position, end)
                if not 0 <= number < a:
                    break
                step = steps[at(step + number), 1]
            elif operation == JUMP:
                step = a
            elif operation == ITEM:
                left = stack[depth - 1]
                if left == 0:
                    left, position = varint(data, position, end)
                    if left < 0:  # The block's size in bytes follows.
                        left, position = -left, varint(data, position, end)[1]
                stack[depth - 1] = left - 1
                if left == 0:
                    depth, step = depth - 1, a
            elif operation == KEY:
                after = _after_key(data, position, end, keys, key_starts[at(a)], key_ends[at(a)])
                if after < 0:
                    step = b
                else:
                    position = after
            elif operation == RETURN:
                if depth == 0:
                    good[row] = position == end
                    break
                depth, step = depth - 1, stack[depth - 1]
            elif depth == MAX_DEPTH:
                break
            elif operation == CALL:
                stack[depth], depth, step = step, depth + 1, a
            else:
                stack[depth], depth = 0, depth + 1
            if position > end:
                break
