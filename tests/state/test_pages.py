import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.errors import StateError
from streamproc.state.pages import MANIFEST, DamagedStateError, Pages, read_committed

PIECE = 40
NAMES = ["a/1", "a/10", "b/1"]


def commit(pages, table):
    for key, piece in pages.changes():
        if piece is None:
            table.pop(key, None)
        else:
            assert key == MANIFEST or len(piece) <= PIECE
            table[key] = piece


@given(st.lists(st.lists(st.tuples(st.sampled_from(NAMES), st.none() | st.binary(max_size=200)), max_size=4)))
def test_pages_read_back_as_written_in_pieces_that_fit(checkpoints):
    table, model = {}, {}
    for serial, steps in enumerate(checkpoints):
        pages = Pages(table, "app", serial, PIECE)
        for name, data in steps:
            model[name] = data
            if data is None:
                pages.delete(name)
            else:
                pages.write(name, data)
        kept = {name: data for name, data in model.items() if data is not None}
        assert {name: pages.read(name) for name in pages.names("a") + pages.names("b")} == kept
        commit(pages, table)
        assert {name: read_committed(table, name) for name in model} == model


@pytest.fixture
def tables():
    """After one checkpoint, and after two."""
    rng, table = random.Random(0), {}
    pages, both = Pages(table, "app", 0, PIECE), []
    for _ in range(2):
        for name in NAMES:
            pages.write(name, rng.randbytes(100))
        commit(pages, table)
        both.append(dict(table))
    return both


def test_any_missing_stale_or_damaged_piece_is_refused(tables):
    """F6"""
    old, table = tables
    Pages(table, "app", 2, PIECE)
    for key, piece in table.items():
        missing = {other: table[other] for other in table.keys() - {key}}
        flips = [piece[:at] + bytes([piece[at] ^ 1]) + piece[at + 1 :] for at in range(len(piece))]
        for changed in (missing, *(table | {key: wrong} for wrong in (old[key], piece[:-1], b"", *flips))):
            with pytest.raises(StateError):
                Pages(changed, "app", 2, PIECE)


@pytest.mark.parametrize("key", [b"a/1#3", b"c/1#0", b"\xff"])
def test_a_piece_too_many_is_refused(tables, key):
    """F6"""
    with pytest.raises(DamagedStateError, match="missing or damaged"):
        Pages(tables[1] | {key: b"left over"}, "app", 2, PIECE)


def test_pieces_that_changed_places_are_refused(tables):
    """F6. They are of the same length."""
    table = tables[1]
    for one in table:
        for other in table.keys() - {one}:
            with pytest.raises(DamagedStateError):
                Pages(table | {one: table[other], other: table[one]}, "app", 2, PIECE)


def test_a_table_that_is_empty_behind_ahead_or_another_apps_is_refused(tables):
    """F2, F6, F7"""
    old, new = tables
    for table, instance, serial in [
        ({}, "app", 2),
        (old, "app", 2),
        (new, "app", 1),
        (new, "app", 0),
        (new, "b", 2),
    ]:
        with pytest.raises(DamagedStateError):
            Pages(table, instance, serial, PIECE)


def test_a_piece_that_is_damaged_after_opening_is_refused_when_read(tables):
    """F2"""
    pages = Pages(tables[1], "app", 2, PIECE)
    tables[1][b"a/1#1"] = tables[0][b"a/1#1"]
    with pytest.raises(DamagedStateError, match="page a/1 "):
        pages.read("a/1")


@pytest.mark.parametrize("manifest", [b"[]", b"\xff", b"{}", b'{"format":1}'])
def test_a_damaged_manifest_is_not_taken_for_another_release(tables, manifest):
    """F2"""
    with pytest.raises(DamagedStateError):
        Pages(tables[1] | {MANIFEST: manifest}, "app", 2, PIECE)


def test_pages_of_a_newer_format_are_refused_and_not_taken_for_damage():
    """O4"""
    with pytest.raises(StateError, match="format 2") as refusal:
        Pages({MANIFEST: b'{"format":2,"anything":[]}', b"new": b"kind"}, "app", 1, PIECE)
    assert not isinstance(refusal.value, DamagedStateError)
