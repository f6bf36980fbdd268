"""Where a trimmed partition's records begin."""

import json

import pytest

from streamproc.columns.texts import Texts
from streamproc.decode.decoder import Decoder
from streamproc.settings.records import RecordSettings, Side
from streamproc.worker.survey import first_time
from tests.oracle_rows import HOUR, NEW_YEAR


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (range(0, 200, 2), 0),
        (range(0, 90 * HOUR, 9 * HOUR), 0),
        ([5], 5),
        ([-900 * HOUR, *range(100)], 0),
        ([-3 * HOUR, *range(100)], 0),
        ([20 * HOUR] * 3 + [7] * 100, 7),
    ],
)
def test_a_wrong_clock_at_the_start_of_a_partition_does_not_move_its_first_bucket(seconds, expected):
    """T15"""
    values = Texts.of([json.dumps({"ad_id": 1, "timestamp": NEW_YEAR + second}) for second in seconds])
    decoded = Decoder([RecordSettings().fields(Side.EVENTS)]).decode(values, NEW_YEAR + 100 * HOUR)
    assert first_time(decoded) == NEW_YEAR + expected
