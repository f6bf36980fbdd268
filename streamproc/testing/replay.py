"""What streamproc makes of the records that a test has sent."""

import json
import tempfile
import uuid
from pathlib import Path
from typing import Any, NamedTuple

from streamproc.local.worker import Worker, read_topic, run_apart
from streamproc.settings.connection import ConnectionSettings
from streamproc.simulate.to_topics import create_missing


class DeadLetter(NamedTuple):
    """A record that could not be read. Its headers give its position and the reason."""

    key: bytes | None
    value: bytes | None
    headers: dict[str, str]


class Replayed(NamedTuple):
    """`rows` are the output's records, ordered by ad and time."""

    rows: list[dict[str, Any]]
    dead_letters: list[DeadLetter]


class Inputs:
    """Two empty topics of a test's own: produce to them, and then `replay`."""

    def __init__(self, broker: str, folder: Path) -> None:
        name = f"test-{uuid.uuid4().hex[:12]}"
        self.broker = broker
        self.impressions_topic, self.events_topic = f"{name}-impressions", f"{name}-events"
        self._folder = folder
        connection = ConnectionSettings.model_construct(broker=broker)
        run_apart(create_missing(connection, [self.impressions_topic, self.events_topic], partitions=2))

    def replay(self, *options: str) -> Replayed:
        """Runs the real `streamproc replay`, with any further options, as a new app each time."""
        app = f"test-{uuid.uuid4().hex[:12]}"
        output, dead = f"{app}-rates", f"{app}-dead-letters"
        topics = {
            "--impressions-topic": self.impressions_topic,
            "--events-topic": self.events_topic,
            **{"--app-id": app, "--output-topic": output, "--dead-letter-topic": dead},
        }
        given = [f"{option}={name}" for option, name in topics.items()]
        Worker("replay", self.broker, Path(tempfile.mkdtemp(dir=self._folder)), [*given, *options]).wait()
        rows = [json.loads(record.value) for record in read_topic(self.broker, output)]
        letters = [
            DeadLetter(
                record.key,
                record.value,
                {name: (text or b"").decode(errors="replace") for name, text in record.headers},
            )
            for record in read_topic(self.broker, dead)
        ]
        return Replayed(sorted(rows, key=lambda row: (row["ad_id"], row["bucket_start"])), letters)
