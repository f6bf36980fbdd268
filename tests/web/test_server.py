import logging
import socket
import subprocess
import sys
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError

from streamproc.errors import SettingsError
from streamproc.settings.records import Side
from streamproc.settings.web import WebSettings
from streamproc.web import address
from streamproc.web.metrics import METRICS
from streamproc.worker.status import STUCK_SECONDS, PartitionStatus
from tests.oracle_rows import HOUR
from tests.web.workers import Worker, start_workers


@pytest.fixture
def worker(stack):
    [worker] = start_workers(stack, 1, {("ad-7", int(time.time() // HOUR) - 3): (100, 5)}, shards=1)
    worker.status.kafka_seen = time.monotonic()
    worker.status.partitions = {("impressions", 0): PartitionStatus(0, 0)}
    return worker


def probes(worker):
    """The two probes' statuses, which the metrics must repeat."""
    codes = worker.ask("/healthz").status, worker.ask("/readyz").status
    found = scrape(worker)
    assert (found["streamproc_alive",], found["streamproc_ready",]) == tuple(code == 200 for code in codes)
    return codes


def scrape(worker):
    families = text_string_to_metric_families(worker.ask("/metrics").text)
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }


def test_one_stuck_partition_fails_liveness_and_is_named(worker):
    """F11."""
    assert probes(worker) == (200, 200)
    worker.status.partitions |= {("events", 3): PartitionStatus(10, STUCK_SECONDS + 1)}
    assert probes(worker) == (503, 503)
    assert "partition 3 of events" in worker.ask("/healthz").text


def test_a_stuck_loop_fails_liveness(worker):
    """F11."""
    worker.status.loop_seen -= STUCK_SECONDS + 1
    assert probes(worker) == (503, 503)


@pytest.mark.parametrize("phase", ["starting", "rebalancing", "reconnecting", "stopping"])
def test_only_a_running_worker_is_ready(worker, phase):
    worker.status.phase = phase
    assert probes(worker) == (200, 503)
    assert worker.ask("/readyz").text == f"{phase}\n"


def test_an_outage_that_no_restart_would_mend_fails_readiness_alone(worker):
    worker.status.kafka_seen -= 60
    assert probes(worker) == (200, 503)
    worker.status.kafka_seen, worker.status.trouble = time.monotonic(), "the registry is down"
    worker.status.partitions = {("events", 0): PartitionStatus(10, STUCK_SECONDS + 1)}
    assert probes(worker) == (200, 503)


def test_every_counter_exists_at_zero_from_the_start(stack):
    found = scrape(Worker(stack))
    for metric in (metric for metric in METRICS if metric.kind == "counter"):
        assert {value for key, value in found.items() if key[0] == metric.name} == {0}, metric.name
    assert found["streamproc_records_total", "dead", "events"] == 0


@pytest.mark.parametrize("side", Side)
def test_metrics_say_what_the_status_holds(worker, side):
    status = worker.status
    status.shards = {0: status.shards[0]._replace(waiting_for=side, watermark=time.time() - 7_000)}
    status.partitions = {("events", 1): PartitionStatus(42, 3), ("events", 2): PartitionStatus(None, 0)}
    status.records["events", "dead"] = 5
    status.published.update(rows=9, held=4, late_events=2)
    found = scrape(worker)
    assert {key[0] for key in found} >= {metric.name for metric in METRICS}
    assert {key: value for key, value in found.items() if key[0] == "streamproc_lag_records"} == {
        ("streamproc_lag_records", "1", "events"): 42
    }
    waiting = [key[1] for key, value in found.items() if key[0] == "streamproc_waiting_for_input" and value]
    assert waiting == [side.name.lower()]
    assert f"waiting for the {side.name.lower()}" in worker.ask("/").text
    assert found["streamproc_watermark_delay_seconds", "0"] == pytest.approx(7_000, abs=300)
    assert found["streamproc_records_total", "dead", "events"] == 5
    assert found["streamproc_late_total", "events"] == 2
    assert (found["streamproc_rows_total",], found["streamproc_held_rows_total",]) == (9, 4)
    assert found["streamproc_ads", "0"] == 1


def test_a_loopback_server_does_not_answer_to_a_web_sites_name(stack):
    worker = Worker(stack)
    for host, status in {"localhost:1": 200, "[::1]:1": 200, "ads.example": 421, "[": 421, "": 421}.items():
        assert worker.ask("/metrics", headers={"Host": host}).status == status, host


def test_a_malformed_request_leaves_no_traceback_in_the_log(stack, caplog):
    worker = Worker(stack)
    caplog.set_level(logging.WARNING)
    assert worker.ask("/healthz", headers={"Padding": "x" * 10_000}).status == 400
    assert worker.ask("/lookup", b"no gzip", headers={"Content-Encoding": "gzip"}).status == 400
    assert worker.ask("/healthz").status == 200
    assert not caplog.records


def test_a_port_in_use_is_refused_in_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [sys.executable, "-m", "streamproc", "run", "--broker", f"127.0.0.1:{port}"]
        result = subprocess.run([*command, "--web-port", port], capture_output=True, text=True, timeout=120)
    [line] = result.stderr.splitlines()
    assert result.returncode == SettingsError.exit_code
    assert f"port {port} (Address already in use)" in line


def test_the_server_listens_on_loopback_and_names_its_real_port():
    listener = address.listen(WebSettings(web_port=0))
    with listener.socket:
        host, port = listener.socket.getsockname()
    assert (host, listener.url) == ("127.0.0.1", f"http://127.0.0.1:{port}")


@pytest.mark.parametrize(("resolved", "named"), [("192.0.2.7", "192.0.2.7"), ("127.0.1.1", "worker-1")])
def test_other_machines_are_never_sent_to_loopback(monkeypatch, resolved, named):
    monkeypatch.setattr(socket, "gethostname", lambda: "worker-1")
    monkeypatch.setattr(socket, "gethostbyname", lambda _: resolved)
    assert address.own_address() == named


@pytest.mark.parametrize(
    "url", ["worker:1", "ftp://w", "http://", "http://u:p@w", "http://w/a", "http://w:x"]
)
def test_the_web_url_is_an_origin_alone(url):
    with pytest.raises(ValidationError):
        WebSettings(web_url=url)
