import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamproc.columns.keys import make_keys, split_keys
from streamproc.columns.texts import Texts

text = st.text(st.characters(codec="utf-8", exclude_characters="\0\x01"), max_size=20)


@given(st.lists(text, max_size=6), st.data())
def test_texts_come_back_as_they_went_in_by_every_way(strings, data):
    rows = data.draw(st.lists(st.integers(0, len(strings) - 1), max_size=6)) if strings else []
    series, raw = pl.Series(strings, dtype=pl.String), [string.encode() for string in strings]
    for texts in (Texts.of(strings), Texts.from_series(series), Texts.of_bytes(raw)):
        assert [texts[row] for row in range(len(texts))] == raw
        some, expected = texts.take(np.array(rows, np.int64)), [strings[row] for row in rows]
        assert some.to_list() == some.to_series().to_list() == expected
        assert Texts.split(some.packed().data.tobytes()).to_list() == expected


def test_a_null_differs_from_an_empty_text_until_it_is_packed():
    texts = Texts.of_bytes([None, b"", b"a", None])
    assert [texts[row] for row in range(4)] == [None, b"", b"a", None]
    assert texts.packed(ord("\n")).data.tobytes() == b"\n\na\n\n"


def test_a_nul_or_a_null_is_refused_and_shifts_no_rows():
    with pytest.raises(ValueError, match="NUL"):
        Texts.of(["a\0b", "c"])
    with pytest.raises(ValueError, match="null"):
        Texts.from_series(pl.Series(["a", None]))


@given(
    st.binary(max_size=4)
    | text.map(str.encode)
    | st.sampled_from([b"\xed\xa0\x80", b"\xc0\x80", b"\xf4\x90\x80\x80"])
)
def test_utf8_is_judged_as_python_judges_it(data):
    assert Texts.of_bytes([data]).buffer_is_utf8() == (data.decode(errors="ignore").encode() == data)


@given(st.lists(st.tuples(text, text), min_size=1, max_size=4))
def test_a_key_splits_into_the_id_and_campaign_that_made_it(pairs):
    ids, campaigns = map(list, zip(*pairs, strict=True))
    found = split_keys(make_keys(Texts.of(ids), Texts.of(campaigns)))
    assert [texts.to_list() for texts in found] == [ids, campaigns]
    assert split_keys(make_keys(Texts.of(ids), None))[1] is None


@given(
    st.lists(
        st.sampled_from(
            [b"a" * size for size in (1, 7, 8, 16, 24)] + [b"\xc3", b"\xa9", b"\xe2\x82", "é€😀".encode()]
        )
    )
)
@example([b"a" * 7, b"\xc3", b"a" * 16, b"\xa9"])
def test_a_buffer_is_utf8_when_python_says_so(parts):
    data = b"".join(parts)
    assert Texts.of_bytes([data]).buffer_is_utf8() == (data.decode(errors="ignore").encode() == data)
