from datetime import UTC, datetime, timedelta, timezone

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from streamproc.columns.texts import Texts
from streamproc.decode.times import EARLIEST, distinct_seconds, read_times

seconds = st.integers(EARLIEST, 4_102_444_800)
zones = st.integers(-12 * 60, 14 * 60).map(lambda minutes: timezone(timedelta(minutes=minutes)))


@st.composite
def spellings(draw):
    """A time in seconds, and several ways to write a moment within that second."""
    time, part = draw(seconds), draw(st.sampled_from([0, 1, 500_000, 999_999]))
    moment = datetime.fromtimestamp(time, UTC).replace(microsecond=part)
    numbers = [
        time,
        time + part / 1e6,
        time * 10**3 + part // 10**3,
        time * 10**6 + part,
        time * 10**9 + part,
    ]
    naive, zoned = moment.replace(tzinfo=None), moment.astimezone(draw(zones))
    texts = [
        naive.isoformat(),
        naive.isoformat(" "),
        f"{naive.isoformat()}Z",
        zoned.isoformat(),
        f"{naive} UTC",
    ]
    return time, [*numbers, *map(str, numbers), *texts, naive, zoned]


@given(st.lists(spellings(), min_size=1, max_size=3))
def test_every_spelling_gives_its_second_in_a_column_of_its_own_kind_or_a_mixed_one(times):
    expected, ways = zip(*times, strict=True)
    for column in zip(*ways, strict=True):
        assert read_times(list(column)).tolist() == list(expected)
    assert (
        read_times([way for own in ways for way in own]).tolist()
        == np.repeat(expected, len(ways[0])).tolist()
    )
    assert read_times(np.array([own[2] for own in ways])).tolist() == list(expected)


ODD = [
    *(None, True, [], {}, [1_767_225_600], b"1767225600", "", " ", "-", "1e9", "1_767_225_600", "١٧٦٧٢٢٥٦٠٠"),
    *(" 1767225600 ", "+1767225600", "20260101", "20260101T000000", "2026-01-01", "2026-W01-4", "2026-13-01"),
    *(
        "2026-01-01t00:00:00z",
        "2026-01-01x00:00",
        "1969-12-31T23:59:59.5",
        "9999-12-31T23:59:59",
        "0001-01-01",
    ),
    *("1767-225600", "0001-01-01T00:00:00+14:00", "2026-01-01T24:00:00", 2**63, -(2**63), 1e19, 2.0**63),
]
anything = (
    st.sampled_from(ODD)
    | st.integers()
    | st.floats()
    | st.text("0123456789-:.TZ+e ", max_size=12)
    | spellings().flatmap(lambda both: st.sampled_from(both[1]))
)


@given(st.lists(anything, max_size=3))
@example(ODD)
def test_a_values_time_never_depends_on_its_neighbours(column):
    # A null sends the whole column the slow way.
    slow = read_times([*column, None]).tolist()[:-1]
    assert read_times(column).tolist() == slow
    assert [read_times([value]).item() for value in column] == slow


@given(
    st.lists(
        st.tuples(
            st.sampled_from(
                ["2026-01-01T10:59:59", "2026-01-01 10:59:58", "2026-01-01T10+05:30", "1767265199000000000"]
            ),
            st.sampled_from(["", ".", ".000", ".999", ".123", ".9999999", ".12x", ".5e-9", ".9e-9"]),
            st.sampled_from(["", "Z", "+01:00", "+02:00", "0"]),
        ).map("".join),
        max_size=30,
    )
)
@example(["2026-01-01T10+05:30.000", "2026-01-01T10+05:30.999"])
def test_reading_one_text_of_each_second_gives_what_reading_each_alone_does(texts):
    rows, places = distinct_seconds(Texts.of(texts))
    alone = [read_times([text])[0] for text in texts]
    assert [alone[row] for row in rows[places]] == alone


def test_the_texts_of_one_second_are_read_once():
    texts = [f"2026-01-01T10:00:0{n % 2}.{n:03}Z" for n in range(500)]
    assert len(distinct_seconds(Texts.of(texts))[0]) == 2
