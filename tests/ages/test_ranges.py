import doctest

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.ages import ranges
from streamproc.ages.grid import parse_bands
from streamproc.ages.ranges import OLDEST, parse_range, spell_ages
from streamproc.errors import SettingsError

SPELLINGS = {
    (18, 24): [
        *("18-24", " 18 - 24 ", "18\N{EN DASH}24", "18\N{NO-BREAK SPACE}a 24", "De 18 a 24 anos", "18 to 24"),
        *("AGE_RANGE_18_24", "AGE_18_24", "Ages 18-24", "18-24 years", "018-024"),
    ],
    (65, None): ["65+", "+65", "65++", "65 +", "65 and over", "65 ou mais", "AGE_RANGE_65_UP", ">=65", ">64"],
    (18, None): ["18 - 65+", "18-65+", "18-18+"],
    (None, 17): ["17-", "17 and under", "under 18", "<18", "≤17"],
    (18, 18): ["18", "18-18", "18.0"],
    (0, 0): ["0", "0 years"],
    (None, None): ["All ages"],
    None: [None, "", "  ", "Unknown", "AGE_RANGE_UNDETERMINED", "Desconhecido", " --", "N/A", "(not set)"],
}


@pytest.mark.parametrize("meaning", SPELLINGS)
def test_every_spelling_gives_its_range(meaning):
    assert {text: parse_range(text) for text in SPELLINGS[meaning]} == dict.fromkeys(
        SPELLINGS[meaning], meaning
    )


@pytest.mark.parametrize(
    "text",
    [
        *("40-25", "65-18+", "abc", "age", "18-24-34", "18,24", "18.5", "-18", "over 65", "under 0", "1824"),
        *("18-999", "Oct-14", "2026-01-18", "18-24, 35-44", "18-2x", "+", "18/24"),
    ],
)
def test_what_is_not_plainly_a_range_is_refused(text):
    with pytest.raises(ValueError, match=r"write|put"):
        parse_range(text)


@given(st.text("0123456789+-<> a_.", max_size=9) | st.text(max_size=9))
def test_whatever_is_read_is_a_possible_range(text):
    try:
        low, high = parse_range(text) or (None, None)
    except ValueError:
        low = high = None
    assert 0 <= (low or 0) <= (OLDEST if high is None else high) <= OLDEST


def test_bands_keep_their_labels_and_are_put_in_order():
    assert list(parse_bands("65+, 18 a 24,17-")) == ["17-", "18 a 24", "65+"]


@pytest.mark.parametrize(
    "bands", ["18-25,25-34", "18+,25-34", "18-24,18-24", "18-24,", "24-18", "17-,20-", []]
)
def test_bands_that_overlap_or_cannot_be_read_are_refused(bands):
    with pytest.raises(SettingsError, match="--bands"):
        parse_bands(bands)


def test_ages_are_spelt_as_runs():
    assert spell_ages([13, 14, 15, 21, 30, 31]) == "13-15, 21, 30-31"


def test_the_examples_run():
    assert doctest.testmod(ranges) == (0, 1)
