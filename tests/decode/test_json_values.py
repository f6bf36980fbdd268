"""Our reader of JSON values against the standard library's."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.columns.texts import Texts
from streamproc.decode.json_values import MAX_DEPTH, JsonValues

PATHS = ["id", "ad.id", "ad.slot.n"]
READER = JsonValues(PATHS)
names = st.sampled_from(["id", "ad", "slot", "n", "other", "}\n{"])
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=5)
)
trees = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner), max_leaves=5
)
documents = st.builds(
    json.dumps, st.dictionaries(names, trees), indent=st.sampled_from([None, 1]), ensure_ascii=st.booleans()
).map(str.encode)


def narrow(digits):
    """An integer of more than 64 bits is read as text."""
    return int(digits) if -(2**63) <= int(digits) < 2**64 else digits


def expected(value):
    """The fields, or None if the value is not one JSON object in UTF-8."""
    try:
        document = json.loads(value.decode(), parse_constant=int, parse_int=narrow)
    except ValueError:
        return None
    if not isinstance(document, dict):
        return None
    fields = []
    for path in PATHS:
        node = document
        for name in path.split("."):
            node = node.get(name) if isinstance(node, dict) else None
        fields.append(node)
    return fields


def read(values):
    columns, rejects = READER.read(Texts.of_bytes(values))
    assert all(len(column) == len(values) for column in columns.values())
    assert all(columns[path][row] is None for path in PATHS for row in rejects)
    return [None if row in rejects else [columns[path][row] for path in PATHS] for row in range(len(values))]


@given(st.lists(documents, max_size=4))
def test_sound_values_give_the_fields_that_json_gives(values):
    assert read(values) == list(map(expected, values))


def test_values_that_are_json_only_when_joined_are_each_rejected():
    pairs = [
        [b'{"id":1}\n{"id":2}', b"{", b"}"],
        [b'{"id":1}{"id":2}', b'{"other":[{}', b"{}]}"],
        [b'{"id":1} {"id":2}', b'{"other":[{},', b"{}]}"],
        [b'{"id":1}{"id":2}', b'{"id":"}', b'{"}'],
        [b'{"id":1}{"id":2}', b" "],
        [b'{"id":"\xc3', b'\xa9"}'],
    ]
    for values in pairs:
        assert read([b'{"id":0}', *values]) == [[0, None, None]] + [None] * len(values)


def test_damaged_values_give_what_json_gives_whatever_their_neighbours():
    rng = random.Random(0)
    sound = '{"id": "é\\n\\u00e9", "other": [1.5e3, {"id": null}], "ad": {"id": -7, "slot": {"n": true}}}'
    bits = [
        b"",
        b"{}",
        b"}{",
        b"}\n{",
        b"\xc3",
        b"\\u",
        b"NaN",
        *(bytes([byte]) for byte in b'{}[]",:\\\n\0\x1f 0-.e'),
    ]
    values = []
    for _ in range(20_000):
        value = bytearray(sound.encode())
        for _ in range(rng.choice([0, 1, 1, 2, 3])):
            at = rng.choice([0, len(value), *(rng.randrange(len(value) + 1) for _ in range(4))])
            value[at : at + rng.choice([0, 1, 1, 4])] = rng.choice(bits)
        values.append(bytes(value))
    sizes = [rng.choice([1, 2, 3, 200]) for _ in values]
    first, rejected = 0, 0
    while some := values[first : first + sizes.pop()]:
        for value, found in zip(some, read(some), strict=True):
            assert found == expected(value), value
            rejected += found is None
        first += len(some)
    assert 0.2 < rejected / len(values) < 0.8


@pytest.mark.parametrize("field", [b"id", b"other"])
def test_nesting_is_refused_exactly_past_the_limit(field):
    """I8"""
    values = [b'{"%s":%s%s}' % (field, b"[" * depth, b"]" * depth) for depth in (MAX_DEPTH - 1, MAX_DEPTH)]
    in_text, side_by_side = b'{"id":"\\"%s"}' % (b"[{" * 500), b'{"other":[%s[]]}' % (b"[]," * 500)
    _, rejects = READER.read(Texts.of_bytes([*values, in_text, side_by_side]))
    assert rejects == {1: f"the value is nested more than {MAX_DEPTH} deep"}


@pytest.mark.parametrize("odd", [b"1e999", b"1" * 5_000, rb'"\ud800"', b"[" * 127 + b"]" * 127], ids=len)
@pytest.mark.parametrize("field", [b"id", b"ad", b"other"])
def test_odd_but_legal_json_harms_no_neighbour(field, odd):
    found = read([b'{"id":1}', b'{"%s":%s}' % (field, odd), b'{"id":3}'])
    assert found[::2] == [[1, None, None], [3, None, None]]
