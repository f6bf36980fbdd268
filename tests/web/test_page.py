import html
import re
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamproc.errors import BrokerError
from streamproc.inspect.history import History, Row
from streamproc.web import chart, histories
from tests.oracle_rows import HOUR, NEW_YEAR
from tests.web.workers import start_workers

MARKUP = '"><script>alert(1)</script>{{7*7}}'


@pytest.fixture
def worker(stack, monkeypatch):
    async def unreachable(_, ad, *__):
        raise BrokerError(f"no answer on {ad}")

    monkeypatch.setattr(histories, "read_history", unreachable)
    return start_workers(stack, 2, {(MARKUP, NEW_YEAR // HOUR): (1_000, 100)})[0]


def test_without_kafka_the_page_has_the_estimate_and_shows_markup_as_text(worker):
    reply = worker.ask("/?" + urlencode({"ad": MARKUP}))
    assert "<script" not in reply.text
    assert f"No history: no answer on {MARKUP}." in html.unescape(reply.text)
    assert '<span class="rate">10.0%</span>' in reply.text
    assert reply.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert not re.search(r"""(src|href)=["']?(https?:|//)""", reply.text)


def test_the_page_never_passes_the_fallback_off_as_an_ads_rate(worker):
    assert "never seen, or has expired" in worker.ask("/?ad=nobody").text
    assert "No current estimate: an id has" in worker.ask("/?ad=a%00").text


def test_one_history_is_searched_at_a_time_and_a_crowd_is_turned_away(worker, monkeypatch):
    searching, may_end = threading.Lock(), threading.Event()

    async def slow(*_):
        assert searching.acquire(blocking=False)
        assert may_end.wait(60)
        searching.release()
        return History([], is_cut=False)

    monkeypatch.setattr(histories, "read_history", slow)
    with ThreadPoolExecutor(9) as pool:
        visits = as_completed(pool.submit(worker.ask, "/?ad=a") for _ in range(histories.MOST_WAITING + 1))
        assert "other histories are being read" in next(visits).result().text
        assert worker.ask("/healthz").status == 200
        may_end.set()
        assert all("has no row for this ad" in visit.result().text for visit in visits)


BOUNDS = st.lists(st.floats(0, 1), min_size=3, max_size=3).map(sorted)


@given(
    st.dictionaries(
        st.integers(0, 10_000), st.tuples(BOUNDS, st.integers(0, 9), st.integers(0, 9)), min_size=1
    )
)
def test_the_chart_stays_in_its_frame_and_its_axis_reads_back_each_rate(hours):
    rows = [
        Row(datetime.fromtimestamp(NEW_YEAR + hour * HOUR, UTC), *counts, rate, lower, upper, None, False)
        for hour, ((lower, rate, upper), *counts) in sorted(hours.items())
    ]
    drawn = chart.chart(rows, HOUR)
    line, band = ([tuple(map(float, point.split(","))) for point in shape.split()] for shape in drawn[:2])
    for x, y, *_ in (*line, *band, *drawn.dots):
        assert chart.LEFT <= x <= chart.RIGHT
        assert chart.TOP <= y <= chart.BOTTOM
    top, label = drawn.rates[-1]
    highest = float(label.rstrip("%")) / 100
    read = [highest * (chart.BOTTOM - y) / (chart.BOTTOM - top) for _, y in line[::2]]
    assert read == pytest.approx([row.rate for row in rows], abs=highest / 1_000)
