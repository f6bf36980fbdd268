"""What `doctor` has to say, line by line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamproc.errors import BrokerError, StreamprocError
from streamproc.kafka.failures import KAFKA_TROUBLE, describe, lasting


class Findings:
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self.failures: list[StreamprocError] = []
        self.warnings = 0

    def heading(self, text: str) -> None:
        self._line("", text)

    def note(self, text: str) -> None:
        self._line(" " * 8, text)

    def ok(self, text: str) -> None:
        self._line("  ok    ", text)

    def warn(self, text: str) -> None:
        self.warnings += 1
        self._line("  warn  ", text)

    def fail(self, error: StreamprocError) -> None:
        self.failures.append(error)
        self._line("  FAIL  ", str(error))

    @contextmanager
    def checking(self) -> Iterator[None]:
        """A check that raises has failed, and the others go on."""
        try:
            yield
        except StreamprocError as error:
            self.fail(error)
        except KAFKA_TROUBLE as error:
            advice = "check the cluster's health, and try again"
            self.fail(lasting(error) or BrokerError(f"Kafka failed with {describe(error)}; {advice}"))

    def _line(self, mark: str, text: str) -> None:
        # Records and servers have a hand in these lines, and must not reach the terminal's controls.
        self._show(mark + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text))
