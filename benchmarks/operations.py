"""What an operator waits for, with default settings on a local Kafka.

    python -m benchmarks.operations [kill sigterm latency large idle idle-wide]

It prints each figure beside its target, and exits with 1 if one is missed.
"""

import argparse
import json
import random
import re
import signal
import sys
import tempfile
import threading
import time
import urllib.request
from functools import partial
from pathlib import Path

import psutil
from confluent_kafka import Consumer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from streamproc.local.broker import LocalKafka, free_ports
from streamproc.local.tether import unwind_on_termination
from tests.integration.faults import feeding, stop, times_logged, wait_for_log
from tests.integration.harness import App, until, value
from tests.oracle_rows import HOUR, NEW_YEAR

GRACE, SHARDS, TRIALS, IDLE_SECONDS = 300, 4, 5, 120


def start(app, *options, disk="disk"):
    return app.start(*options, disk=disk, waits=())


def output_reader(app):
    """It waits at the output's end, for committed rows."""
    settings = {"group.id": "timer", "isolation.level": "read_committed", "fetch.wait.max.ms": 50}
    reader = Consumer(app.client | settings)
    reader.assign([TopicPartition(app.output, *end) for end in app.offsets(app.output).items()])
    return reader


def send_hour(app, ads, hour):
    """One impression for each ad, spread over the hour, and an event for every tenth."""
    for topic, step in ((app.impressions, 1), (app.events, 10)):
        producer = app.producer(linger_ms=50, compression_type="lz4", queue_buffering_max_messages=ads)
        for ad in range(0, ads, step):
            record = value(f"ad-{ad}", hour + HOUR * ad / ads)
            producer.produce(topic, record, partition=ad // step % app.widths[topic])
        producer.flush()


def trickle(app, clock, is_enough):
    """Light traffic in every partition, at the time that `clock` gives."""
    producer = app.producer()
    while not is_enough():
        assert app.workers[-1].running, app.logs()
        for topic, width in app.widths.items():
            for partition in range(width):
                producer.produce(topic, value("ad-0", clock()), partition=partition)
        producer.flush()
        time.sleep(0.4)


def take_over(app, _, ending, target):
    """Two workers, and history that comes so fast that an hour is always due."""
    waits, rng = [], random.Random(1)
    with feeding(app.create_inputs(4, 4), ads=1_000, per_tick=20) as feed:
        heir = start(app)
        for trial in range(TRIALS):
            victim = start(app, disk=f"disk-{trial}")
            wait_for_log(victim, "published")
            feed.wait_for_output()
            time.sleep(rng.uniform(0, 10))
            lost = set(map(int, re.findall(r"shard\(s\) (.*)", victim.log.read_text())[-1].split(", ")))
            reader, joins, began = output_reader(app), times_logged(heir, "Running"), time.time()
            victim.process.send_signal(ending)
            victim.process.wait()
            gone, running = time.time(), None
            while lost:
                assert heir.running, app.logs()
                if running is None and times_logged(heir, "Running") > joins:
                    running = time.time() - began
                # With as many partitions as shards, a row's partition is its shard.
                lost -= {
                    m.partition() for m in reader.consume(1_000, 0.05) if m.timestamp()[1] > gone * 1_000
                }
            waits.append((running or time.time() - began, time.time() - began))
            reader.close()
    holds, publishes = zip(*waits, strict=True)
    yield f"until another worker holds its tasks, slowest of {TRIALS}", max(holds), "s", None
    yield f"until all its shards publish again, slowest of {TRIALS}", max(publishes), "s", target
    yield "the same, fastest", min(publishes), "s", None


def latency(app, _, ads=100_000):
    """The records' clock is set back, so that an hour's grace ends half a minute into the run."""
    send_hour(app.create_inputs(4, 4), ads, NEW_YEAR)
    wait_for_log(start(app), "Running")
    reader, rows, grace_ends = output_reader(app), [], time.time() + 30

    def has_all():
        while messages := reader.consume(100_000, 0):
            rows.extend(messages)
        return len(rows) >= ads

    trickle(app, lambda: NEW_YEAR + HOUR + GRACE + time.time() - grace_ends, has_all)
    yield (
        f"from the end of its grace to the last of an hour's {ads:,} rows",
        time.time() - grace_ends,
        "s",
        45,
    )
    reader.close()
    assert len({json.loads(row.value())["ad_id"] for row in rows}) == len(rows) == ads


class Probe(threading.Thread):
    def __init__(self, port):
        super().__init__(daemon=True)
        self.url, self.slowest, self.failures, self.finish = (
            f"http://127.0.0.1:{port}",
            0,
            0,
            threading.Event(),
        )

    def run(self):
        while not self.finish.wait(0.1):
            began = time.monotonic()
            try:
                urllib.request.urlopen(f"{self.url}/readyz", timeout=30).close()
            except OSError:
                self.failures += 1
            self.slowest = max(self.slowest, time.monotonic() - began)

    def metric(self, name, **labels):
        with urllib.request.urlopen(f"{self.url}/metrics", timeout=30) as answer:
            families = text_string_to_metric_families(answer.read().decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def large(app, _, ads=1_700_000):
    """One worker holds all four shards. Every ad is new in the first hour, and known in the second."""
    port = next(free_ports())
    app.create_inputs(4, 4)
    worker, probe = start(app, "--web-port", port), Probe(port)
    wait_for_log(worker, "Running")
    until(lambda: probe.metric("streamproc_checkpoints_total"))
    probe.start()
    for number, kind in enumerate(("new", "known"), 1):
        hour = NEW_YEAR + (number - 1) * 2 * HOUR
        send_hour(app, ads, hour)
        until(lambda: all(app.committed(topic) == sum(app.offsets(topic).values()) for topic in app.widths))
        time.sleep(3)
        before = probe.metric("streamproc_checkpoint_seconds_total", stage="shard")
        cpu_before = probe.metric("process_cpu_seconds_total")
        trickle(
            app,
            lambda hour=hour: hour + 1.5 * HOUR,
            lambda rows=number * ads: probe.metric("streamproc_rows_total") >= rows,
        )
        spent = probe.metric("streamproc_checkpoint_seconds_total", stage="shard") - before
        yield f"closing, publishing and committing an hour of {ads:,} {kind} ads", spent, "s", 5
        yield (
            "the worker's CPU time meanwhile",
            probe.metric("process_cpu_seconds_total") - cpu_before,
            "s",
            None,
        )
    probe.finish.set()
    yield "slowest answer to a probe meanwhile", probe.slowest, "s", 1
    yield "failed probes and lost sessions", probe.failures + times_logged(worker, "Running") - 1, "", 0
    stop(worker)

    began, probe = time.monotonic(), Probe(port)
    wait_for_log(start(app, "--web-port", port, disk="empty"), "Running")
    yield f"from starting on an empty disk to running with {ads:,} ads", time.monotonic() - began, "s", 30
    assert probe.metric("streamproc_ads") == ads


def idle(app, kafka, partitions, shards):
    """After some traffic, so that the reports are of full size."""

    def log_bytes(pattern):
        return sum(path.stat().st_size for path in kafka.folder.glob(f"*/data/{pattern}/*.log"))

    def totals():
        return sum(process.cpu_times()[:2]), log_bytes(f"{app.id}-*"), log_bytes("__*")

    app.create_inputs(partitions // 2, partitions // 2)
    worker = start(app, "--shards", shards)
    wait_for_log(worker, "Running")
    process, until_then = psutil.Process(worker.process.pid), time.monotonic() + 5
    trickle(app, lambda: NEW_YEAR + random.random(), lambda: time.monotonic() > until_then)
    time.sleep(30)
    before = totals()
    time.sleep(IDLE_SECONDS)
    cpu, ours, kafkas = ((now - then) / IDLE_SECONDS for now, then in zip(totals(), before, strict=True))
    assert times_logged(worker, "Running") == 1, app.logs()
    yield f"share of a core, {partitions} input partitions and {shards} shards", 100 * cpu, "%", 3
    yield "written to the app's topics", ours * 86_400 / 1e6, "MB a day", None
    yield "written to Kafka's own topics", kafkas * 86_400 / 1e6, "MB a day", None
    yield "open files", process.num_fds(), "", None


CASES = {
    "kill": partial(take_over, ending=signal.SIGKILL, target=20),
    "sigterm": partial(take_over, ending=signal.SIGTERM, target=10),
    "latency": latency,
    "large": large,
    "idle": partial(idle, partitions=8, shards=SHARDS),
    "idle-wide": partial(idle, partitions=96, shards=16),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; all by default")
    names, missed = parser.parse_args().cases or list(CASES), False
    if unknown := set(names) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()}")
    unwind_on_termination()
    with LocalKafka() as kafka:
        for name in names:
            with tempfile.TemporaryDirectory(prefix="streamproc-operations-") as folder:
                app = App(kafka.address, Path(folder))
                try:
                    for what, figure, unit, target in CASES[name](app, kafka):
                        misses = target is not None and figure > target
                        verdict = "" if target is None else f" (target {target}{', MISSED' * misses})"
                        print(f"{name}: {what}: {figure:,.1f} {unit}{verdict}", flush=True)
                        missed |= misses
                finally:
                    app.close()
    sys.exit(missed)


if __name__ == "__main__":
    main()
