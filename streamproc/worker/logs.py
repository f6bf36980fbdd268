"""The worker's log: text or JSON lines on standard error, with no flood during an outage."""

import json
import logging
import time
from collections import Counter

from streamproc.settings.worker import ProcessSettings

BURST, WINDOW_SECONDS = 5, 60
ROUTINE_BURST = 100
"""For lines below a warning, of which each shard writes one when a bucket closes."""


class Throttle(logging.Filter):
    """Lets a few lines of each kind through each minute, and then says how many it held back."""

    def __init__(self) -> None:
        super().__init__()
        self._began: dict[tuple[str, int], float] = {}
        self._seen: Counter[tuple[str, int]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        kind = record.pathname, record.lineno
        burst = BURST if record.levelno >= logging.WARNING else ROUTINE_BURST
        if record.created - self._began.get(kind, 0) > WINDOW_SECONDS:
            self._began[kind] = record.created
            if (held := self._seen.pop(kind, 0) - burst) > 0:
                record.msg = f"{record.msg} ({held} more such lines were left out)"
        self._seen[kind] += 1
        return self._seen[kind] <= burst


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": self.formatTime(record, self.datefmt),
            "level": record.levelname.lower(),
            "logger": record.name,
        }
        trace = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(fields | {"message": record.getMessage()} | trace)


def start_logging(settings: ProcessSettings) -> None:
    formatter = (JsonLines if settings.log_format == "json" else logging.Formatter)(
        "%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"
    )
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    debugging = settings.log_level == "debug"
    if not debugging:
        handler.addFilter(Throttle())
    # The libraries log each retry as an error, and at their debug level the credentials that they send.
    libraries = logging.INFO if debugging else logging.CRITICAL + 1
    logging.basicConfig(handlers=[handler], level=libraries, force=True)
    # Faust's services log under the names of our subclasses.
    logging.getLogger("streamproc.kafka.private").setLevel(libraries)
    logging.getLogger("streamproc").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
