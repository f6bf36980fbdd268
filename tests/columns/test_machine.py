"""The machine operations against Python's own, and their checks of bounds."""

import numba
import numpy as np
import pytest

from streamproc.columns.machine import copy_bytes, word_at

DATA = np.arange(20, dtype=np.uint8)


@numba.njit(boundscheck=True)
def copied(to, data, start, length):
    out = np.zeros(10, np.uint8)
    copy_bytes(out, to, data, start, length)
    return out


@numba.njit(boundscheck=True)
def word(data, start):
    return word_at(data, start)


def test_bytes_are_copied_and_read_up_to_the_very_end():
    assert copied(7, DATA, 17, 3).tolist() == [0] * 7 + [17, 18, 19]
    assert not copied(10, DATA, 20, 0).any()
    assert word(DATA, 12) == int.from_bytes(DATA[12:], "little")


@pytest.mark.parametrize(("to", "start", "length"), [(8, 0, 3), (0, 18, 3), (-1, 0, 1), (5, 5, -1)])
def test_a_copy_out_of_bounds_is_caught_when_checks_are_on(to, start, length):
    with pytest.raises(IndexError):
        copied(to, DATA, start, length)


def test_a_word_out_of_bounds_is_caught_when_checks_are_on():
    with pytest.raises(IndexError):
        word(DATA, 13)
