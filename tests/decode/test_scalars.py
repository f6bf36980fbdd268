"""The loop that finds values in MessagePack, against the values themselves."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.decode.scalars import LEAF, Scalars, pack_each, unpack_columns

INTEGERS = [
    number
    for bits in (0, 5, 7, 8, 15, 16, 31, 32, 63, 64)
    for number in (2**bits - 1, 2**bits, -(2**bits), -(2**bits) - 1)
    if -(2**63) <= number < 2**64
]
SIZES = [0, 1, 15, 16, 31, 32, 255, 256, 65_535, 65_536]
MOMENTS = [datetime(year, 1, 1, microsecond=part, tzinfo=UTC) for year in (1900, 2026) for part in (0, 1)]
EVERY_WIDTH = [
    *(None, True, False, 0.0, -1.5, float("inf"), "a\0b", "é", *INTEGERS, *MOMENTS),
    *(item * size for size in SIZES for item in ("x", b"\xc0", [None])),
    *(dict.fromkeys(map(str, range(size)), 1) for size in SIZES),
]


def typed(values):
    return [(type(value), value) for value in values]


def test_values_of_every_kind_and_width_come_back_and_do_not_shift_the_next():
    [column] = unpack_columns(pack_each(EVERY_WIDTH), len(EVERY_WIDTH), [LEAF])
    assert typed(column) == typed(Scalars.of(EVERY_WIDTH)) == typed(EVERY_WIDTH)


@pytest.mark.parametrize("rows", SIZES)
def test_a_column_of_any_length_comes_back(rows):
    assert Scalars.of(list(range(rows))).numbers.tolist() == list(range(rows))


def test_values_that_messagepack_lacks_are_kept_as_they_were():
    values = [2**64, "a", "\ud800", object(), -(2**70), 7]
    assert typed(Scalars.of(values)) == typed(values)
    assert typed(Scalars.of(values).take(slice(2, None))) == typed(values[2:])


plain = st.sampled_from([None, True, 1.5, "", "text", b"\x81", *INTEGERS, *MOMENTS])
leaves = st.recursive(
    plain, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("k"), inner), max_leaves=3
)
no_maps = plain | st.lists(leaves, max_size=2)
inner = no_maps | st.builds(lambda c: {"c": c}, leaves)
middle = no_maps | st.builds(lambda b, d: {"b": b, "d": d}, inner, leaves)


@given(st.lists(st.tuples(middle, leaves), max_size=3))
def test_leaves_are_found_at_any_depth_and_are_null_under_anything_but_a_map(rows):
    def below(value, key):
        return value[key] if isinstance(value, dict) else None

    packed = pack_each([{"a": a, "e": e} for a, e in rows])
    c, d, e = unpack_columns(packed, len(rows), [5, 3, 1, LEAF, LEAF, LEAF])
    assert typed(c) == typed(below(below(a, "b"), "c") for a, _ in rows)
    assert typed(d) == typed(below(a, "d") for a, _ in rows)
    assert typed(e) == typed(e for _, e in rows)
