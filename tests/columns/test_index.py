"""The index against a dict."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.columns.index import Index
from streamproc.columns.texts import Texts

keys = st.sampled_from(["", "a", "b", "é", *("a" * size for size in (7, 8, 9, 16, 17)), "a" * 8 + "b"])
tags = st.sampled_from([0, 1, -1, 2**48, 2**62])


@given(st.lists(st.lists(st.tuples(keys, tags), max_size=30), max_size=4), st.booleans())
def test_texts_are_numbered_in_order_of_first_appearance(calls, tagged):
    index, model = Index(), {}
    for call in calls:
        own = np.array([tag for _, tag in call], np.int64) if tagged else None
        rows = index.rows(Texts.of([key for key, _ in call]), own)
        assert rows.tolist() == [model.setdefault((key, tag * tagged), len(model)) for key, tag in call]
    assert index.keys.to_list() == [key for key, _ in model]
    assert not tagged or index.tags.tolist() == [tag for _, tag in model]


def test_so_many_texts_that_hashes_collide_are_still_told_apart():
    """300,000 keys share a 31-bit hash about 20 times."""
    index, model = Index(), {}
    for numbers in np.random.default_rng(0).integers(600_000, size=(4, 100_000)):
        strings = list(map(str, numbers.tolist()))
        assert index.rows(Texts.of(strings)).tolist() == [model.setdefault(s, len(model)) for s in strings]
    assert index.find(Texts.of(["nobody", *model])).tolist() == list(range(-1, len(model)))


def test_a_copy_finds_only_what_was_there_when_it_was_made():
    index = Index()
    assert index.find(Texts.of(["a"])).tolist() == [-1]
    index.rows(Texts.of(["a", "b"]))
    earlier = copy.copy(index)
    for more in (["c"], list(map(str, range(1_000)))):
        index.rows(Texts.of(more))
        assert earlier.find(Texts.of(["b", "c", "7"])).tolist() == [1, -1, -1]
    assert len(earlier) == 2


def test_a_null_is_refused():
    with pytest.raises(ValueError, match="null"):
        Index().rows(Texts.of_bytes([b"a", None]))
