"""If one of these fails, a change has broken stored state: it needs a new format and a migration."""

import pytest

from streamproc.state.format import FORMAT
from tests.oracle_rows import assert_right, expected_rows
from tests.simulation import DAY, EVENTS, by_key
from tests.tasks.stored_state import ESTIMATORS, SPANS, load, records


@pytest.mark.parametrize("format_", range(1, FORMAT + 1))
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_state_of_every_format_opens_and_carries_on_to_the_right_rows(estimator, format_):
    """O4"""
    app = load(estimator, format_)
    before = len(app.rows)
    assert {key.partition(b"/")[0] for key in app.tables[0]} >= {
        b"keys",
        b"state",
        b"latest",
        b"open",
        b"seen",
    }
    app.logs[EVENTS, 0].append([b'{"ad_id":"ad-0","timestamp":1767225600,"id":"0-0"}'])
    app.run(60).stay_down(DAY)
    app.run(160, shards_every=20)
    assert 0 < before < len(app.rows)
    assert app.outcomes["duplicate"] == 1
    assert by_key(app.rows) == [
        {
            name: pytest.approx(value, rel=1e-6) if isinstance(value, float) else value
            for name, value in row.items()
        }
        for row in by_key(app.replayed())
    ]
    if estimator == "adaptive":
        sides = zip(*(records(*span) for span in SPANS), strict=True)
        impressions, events = ([record for part in side for record in part] for side in sides)
        assert_right(app.rows, expected_rows(impressions, events, shards=2))
