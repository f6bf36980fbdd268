"""`streamproc broker`"""

import time
from pathlib import Path

from pydantic import Field

from streamproc.errors import BrokerError
from streamproc.settings.base import Settings


class Options(Settings):
    port: int = Field(9092, ge=0, le=65535)
    """Port to listen on, at 127.0.0.1; 0 picks a free one."""

    data_dir: Path | None = None
    """Folder that keeps the topics from one start to the next. Without it they are dropped at exit."""


def main(options: Options) -> None:
    from streamproc.local.broker import LocalKafka

    with LocalKafka(port=options.port, data_dir=options.data_dir) as kafka:
        print(f"Kafka is ready at {kafka.address}. Ctrl-C stops it.", flush=True)
        while kafka.nodes[0].running:
            time.sleep(1)
        raise BrokerError("the local Kafka has stopped; with --data-dir its log is kept there")
