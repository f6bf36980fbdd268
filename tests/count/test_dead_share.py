import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.count.dead_share import LIMIT, PATIENCE, DeadShare


def noted(pattern, allowed=0.2, size=10**9):
    """`pattern` has an x for each dead letter. It is read `size` records at a time."""
    share = DeadShare(allowed)
    for first in range(0, len(pattern), size):
        if not share.exceeded:
            some = pattern[first : first + size]
            share.note(0, len(some), [(at, first + at, 1) for at, kind in enumerate(some) if kind == "x"])
    return share


def test_a_bad_run_stops_at_its_own_start_however_many_good_records_came_before():
    """I6"""
    before = "x" + "." * 10_000
    assert not noted(before + "x" * LIMIT).exceeded
    share = noted(before + "x" * (LIMIT + 1) + "." * 10_000)
    share.settle(PATIENCE, at_end=True)
    assert (share.exceeded, share.doubt_from) == (True, len(before))


@pytest.mark.parametrize(("allowed", "stops"), [(0, True), (0.2, True), (0.3, False), (1, False)])
def test_a_steady_quarter_of_dead_letters_stops_only_a_lower_share(allowed, stops):
    assert noted("x..." * 1_000, allowed).exceeded == stops


def test_strays_are_in_doubt_until_good_records_or_time_clear_them():
    assert noted("..x.....").doubt_from is None
    share = noted("..x.")
    share.settle(PATIENCE - 1, at_end=False)
    assert share.doubt_from == 2
    share.settle(PATIENCE, at_end=False)
    assert share.doubt_from is None


@given(st.lists(st.sampled_from(["x", ".", "x" * 45, "." * 70])).map("".join), st.integers(1, 50))
def test_the_verdict_does_not_depend_on_fetch_sizes(pattern, size):
    whole, chunked = noted(pattern), noted(pattern, size=size)
    assert (whole.exceeded, whole.doubt_from) == (chunked.exceeded, chunked.doubt_from)
