import json
import logging

from streamproc.worker.logs import BURST, WINDOW_SECONDS, JsonLines, Throttle


def line(at, number=1, message="trouble %s", arguments=("here",)):
    record = logging.LogRecord("streamproc", logging.WARNING, "file.py", number, message, arguments, None)
    record.created = 1_000 + at
    return record


def test_a_flood_is_cut_to_a_few_lines_a_minute_and_the_rest_are_counted():
    throttle = Throttle()
    assert sum(throttle.filter(line(at=tick / 100)) for tick in range(1_000)) == BURST
    assert throttle.filter(line(at=10, number=2))
    assert throttle.filter(later := line(at=WINDOW_SECONDS + 1))
    assert later.getMessage() == f"trouble here ({1_000 - BURST} more such lines were left out)"


def test_text_from_a_record_cannot_break_a_json_line():
    text = JsonLines().format(line(0, arguments=('"}\n{"level": "error\udcff',)))
    assert len(text.encode().splitlines()) == 1
    assert json.loads(text)["level"] == "warning"
