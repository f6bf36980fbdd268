from datetime import UTC, datetime, timedelta, timezone

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from streamproc.decode.times import EARLIEST, read_times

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
