"""Traffic that goes on through any fault, and faults that land where they hurt."""

import json
import random
import signal
import threading
import time
from contextlib import contextmanager

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.integration.harness import until, value
from tests.offsets import offsets
from tests.oracle_rows import HOUR, NEW_YEAR, assert_right, expected_rows, iso

# No partition ever counts as silent, and each is in order of time. So no record is late, however slow
# the machine is, and the rows must equal the oracle's.
PATIENT = (
    *("--idle-after", "1h", "--settle", "500ms", "--checkpoint-interval", "200ms"),
    *("--session-timeout", "6s", "--grace", "30m"),
)


class Feed:
    """Writes history to every input partition, an hour of it in about a second, until it is stopped."""

    def __init__(self, app, *, ads=40, per_tick=3, start=NEW_YEAR, seed=0):
        self.app, self.now = app, start
        self.records = {app.impressions: [], app.events: []}
        self._ads, self._per_tick, self._random = ads, per_tick, random.Random(seed)
        self._producer = app.producer(message_timeout_ms=0, reconnect_backoff_max_ms=500)
        self._failures, self._stop = [], threading.Event()
        self.resume()

    def resume(self):
        self._stop.clear()
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def _write(self):
        while not self._stop.wait(0.08):
            for topic, records in self.records.items():
                for partition in range(self.app.widths[topic]):
                    for _ in range(self._per_tick if topic == self.app.impressions else 1):
                        records.append((f"ad-{int(self._ads * self._random.random() ** 2)}", self.now))
                        self._producer.produce(
                            topic, value(*records[-1]), partition=partition, on_delivery=self._note
                        )
            self._producer.poll(0)
            self.now += HOUR // 12

    def _note(self, error, _):
        if error:
            self._failures.append(error)

    def stop(self):
        self._stop.set()
        self._thread.join()

    def flush(self):
        assert self._producer.flush(120) == 0

    def wait_for_output(self):
        """Waits until every shard has published all that is written by now, and returns the next hour."""
        hour, app = iso(self.now + HOUR), self.app

        def caught_up():
            assert any(worker.running for worker in app.workers), f"no worker is left:\n{app.logs()}"
            ahead = {
                m.partition() for m in app.read(app.output) if json.loads(m.value())["bucket_start"] >= hour
            }
            return ahead and len(ahead) == app.topics()[app.output]

        until(caught_up, 200, app.logs, pause=0.5)
        return hour

    def expected(self, before, **parameters):
        impressions, events = (list(records) for records in self.records.values())
        every = expected_rows(impressions, events, **parameters)
        return {key: row for key, row in every.items() if key[1] < before}

    def assert_right(self, **parameters):
        """Everything written so far comes out, once, with the oracle's counts and rates."""
        hour = self.wait_for_output()
        rows = self.app.rows()
        assert not self._failures
        assert len({(row["ad_id"], row["bucket_start"]) for row in rows}) == len(rows), "a row came twice"
        assert_right([row for row in rows if row["bucket_start"] < hour], self.expected(hour, **parameters))
        assert "Traceback" not in "".join(worker.log.read_text() for worker in self.app.workers)


def ends(app, topic, committed=False):
    """As `App.offsets`, in one request, which takes a millisecond."""
    if topic not in app.widths:
        app.widths[topic] = app.topics()[topic]
    return offsets(app.admin, topic, app.widths[topic], committed=committed)


def open_transactions(app, topic):
    """Each partition that has one, with the offset at which it begins."""
    written, stable = ends(app, topic), ends(app, topic, committed=True)
    return {(number, offset) for number, offset in stable.items() if offset < written[number]}


def freeze_in_commit(app, worker, topic, seconds=120):
    """Leaves the worker frozen with a transaction open on `topic`. False if none was caught in time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and worker.running:
        before = ends(app, topic)
        while ends(app, topic) == before and time.monotonic() < deadline:
            pass
        worker.process.send_signal(signal.SIGSTOP)
        # Another worker's transaction, or one whose commit was on its way, ends by itself.
        if caught := open_transactions(app, topic):
            time.sleep(0.5)
            if caught & open_transactions(app, topic):
                return True
        worker.process.send_signal(signal.SIGCONT)
    return False


@contextmanager
def feeding(app, **traffic):
    feed = Feed(app, **traffic)
    try:
        yield feed
    finally:
        feed.stop()
        app.close()


def stop(worker):
    worker.stop(patience=120)
    assert worker.process.returncode == 0, worker.log.read_text()


def configure(app, topic, **config):
    """Changes a topic's settings, and waits until they show."""
    entries = [
        ConfigEntry(key.replace("_", "."), setting, incremental_operation=AlterConfigOpType.SET)
        for key, setting in config.items()
    ]
    resource = ConfigResource("topic", topic, incremental_configs=entries)
    app.admin.incremental_alter_configs([resource])[resource].result()

    def shows():
        [found] = app.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return all(found.result()[entry.name].value == entry.value for entry in entries)

    until(shows)


def written(app):
    """The end of each topic that a worker writes."""
    return {topic: app.offsets(topic) for topic in app.topics().keys() - {app.impressions, app.events}}


def times_logged(worker, text):
    return worker.log.read_text().count(text)


def wait_for_log(worker, text, times=1):
    def logged():
        found = times_logged(worker, text) >= times
        assert found or worker.running, worker.log.read_text()
        return found

    until(logged, 200, lambda: f"{text!r} is not in:\n{worker.log.read_text()}", pause=0.1)


def last_words(worker, code):
    """The one line with which the worker gave up."""
    until(lambda: not worker.running, 200, worker.log.read_text, pause=0.1)
    text = worker.log.read_text()
    assert worker.process.returncode == code, text
    assert "Traceback" not in text, text
    return text.splitlines()[-1]


def tables(folder):
    """The RocksDB folder of each shard on a disk, by the shard's number."""
    return {int(path.stem.rpartition("-")[2]): path for path in sorted(folder.glob("**/tables/*.db"))}


def corrupt(path, rng):
    """Flips some bytes in the middle of a file."""
    data = bytearray(path.read_bytes())
    for place in rng.sample(range(len(data)), min(len(data), 20)):
        data[place] ^= 0xFF
    path.write_bytes(data)
