"""HTTP and `explain` on real Kafka."""

import asyncio
import json
import random
import re
import subprocess
import time
from urllib.parse import urlencode

import pytest

from streamproc.cli.run import Options
from streamproc.errors import InputError, SettingsError
from streamproc.inspect import history
from streamproc.inspect.history import Budget, read_history
from tests.integration.harness import until
from tests.oracle_rows import HOUR, NEW_YEAR, expected_rows, iso, java_partition, traffic
from tests.web.workers import ask

AMPLE = Budget(rows=10**6, seconds=120, bytes=10**9)


def start_with_history(app, impressions, events, disks):
    # The present, on every partition, closes the history's last hour.
    present = [("present", time.time())] * 3
    app.create_inputs().send(impressions + present, events + present)
    return [app.start("--web-port", 0, disk=disk) for disk in disks]


def url_of(worker):
    return until(lambda: re.search(r"Serving HTTP at (\S+)", worker.log.read_text()))[1]


def owned(url):
    return len(re.findall(r"^streamproc_ads\{", ask(url, "/metrics").text, re.MULTILINE))


def test_any_worker_answers_rightly_or_not_at_all_as_workers_come_and_go(app):
    start = int(time.time()) // HOUR * HOUR - 9 * HOUR
    impressions, events = traffic(random.Random(7), ads=30, start=start)
    rows = expected_rows(impressions, events)
    fields = ("ad_id", "bucket_start", "rate", "lower", "upper", "forgetting")
    latest = {ad: {name: row[name] for name in fields} for (ad, _), row in sorted(rows.items())}

    def answers(url):
        reply = ask(url, "/lookup", {"ads": [*latest, "unseen"]})
        if reply.status == 503:
            return False
        *found, unseen = reply.json["ads"]
        assert [{name: ad[name] for name in fields} for ad in found] == list(latest.values())
        assert not unseen["known"]
        return True

    first, second = start_with_history(app, impressions, events, disks="ab")
    urls = url_of(first), url_of(second)
    assert ask(urls[0], "/healthz").status == 200
    app.wait_for_rows(len(rows))
    until(lambda: list(map(owned, urls)) == [2, 2], what=app.logs)
    counted = re.compile(r"^streamproc_rows_total (\S+)", re.MULTILINE)
    until(lambda: sum(float(counted.search(ask(url, "/metrics").text)[1]) for url in urls) == len(rows))
    for url in urls:
        until(lambda url=url: answers(url) and ask(url, "/readyz").status == 200, what=app.logs)
        page = ask(url, "/?" + urlencode({"ad": "ad-0"})).text
        assert re.findall(r"<tr><td>(\d{4}-[^<]+)", page) == [iso(start + n * HOUR) for n in range(5, -1, -1)]
        assert "events remembered" in page

    second.process.terminate()
    until(lambda: answers(urls[0]) and owned(urls[0]) == 4, what=app.logs, pause=0.02)
    assert second.process.wait(60) == 0
    assert "Traceback" not in app.logs()

    first.stop()
    before = {topic: app.offsets(topic) for topic in app.topics()}
    result = subprocess.run(app.command("explain", "ad-0"), capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    shown = float(re.search(r"Rate (\S+)%", result.stdout)[1]) / 100
    assert shown == pytest.approx(latest["ad-0"]["rate"].expected, rel=0.006)
    assert "from its 6 rows" in result.stdout
    assert {topic: app.offsets(topic) for topic in app.topics()} == before


def row(ad, hour, rate=0.01):
    numbers = {"impressions": 100, "events": 1, "rate": rate, "lower": 0, "upper": 1, "forgetting": 0.9}
    value = {"ad_id": ad, "bucket_start": iso(NEW_YEAR + hour * HOUR), "held": False} | numbers
    return {"key": ad, "value": json.dumps(value), "partition": java_partition(ad, 2)}


def test_a_history_is_the_newest_committed_rows_with_no_gap_whatever_the_budget(app, monkeypatch):
    monkeypatch.setattr(history, "FIRST_WINDOW", 35)
    settings = Options(broker=app.broker, output_topic=app.output)

    def hours(ad="ad-7", **limits):
        rows, is_cut = asyncio.run(read_history(settings, ad, None, AMPLE._replace(**limits)))
        assert {row.rate for row in rows} <= {0.01}
        return [int(row.bucket_start.timestamp() - NEW_YEAR) // HOUR for row in rows], is_cut

    with pytest.raises(SettingsError, match="--output-topic"):
        hours()
    assert app.output not in app.topics()

    app.create(app.output, 2)
    assert hours() == ([], False)
    producer = app.producer(transactional_id=app.id, compression_type="lz4")
    producer.init_transactions()
    for first, rate in ((0, 0.01), (20, 0.01), (20, 0.5), (40, 0.01), (60, 0.5), (60, 0.9)):
        producer.begin_transaction()
        for hour in range(first, first + 20):
            for number in range(30):
                producer.produce(app.output, **row(f"ad-{number}", hour, rate))
        producer.flush()
        if rate == 0.01:
            producer.commit_transaction()
        elif rate == 0.5:
            producer.abort_transaction()

    assert hours() == (list(range(60)), False)
    assert hours("nobody") == ([], False)
    found, is_cut = hours(rows=5)
    assert is_cut
    assert 5 <= len(found) < 60
    assert found == list(range(60 - len(found), 60))
    monkeypatch.setattr(history, "FIRST_WINDOW", 700)
    found, is_cut = hours(bytes=1)
    assert is_cut
    assert 0 < len(found) < 60
    assert found == list(range(60 - len(found), 60))

    producer.abort_transaction()
    app.produce(app.output, [row("ad-7", 60) | {"value": b"a click"}])
    until(lambda: any(message.value() == b"a click" for message in app.read(app.output)))
    with pytest.raises(InputError, match="holds no row"):
        hours()
