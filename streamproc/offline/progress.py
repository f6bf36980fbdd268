"""Progress on standard error. Work that is soon done shows none."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, float], None]
"""Takes what is being done, and the share of it that is finished."""


def silent(task: str, share: float) -> None:
    pass


@contextmanager
def shown(clock: Callable[[], float] = time.monotonic) -> Iterator[Progress]:
    """One line that is redrawn on a terminal, and a new line every few seconds in a log."""
    terminal = sys.stderr.isatty()
    due = clock() + (1 if terminal else 3)

    def show(task: str, share: float) -> None:
        nonlocal due
        if clock() >= due:
            due = clock() + (0.2 if terminal else 10)
            line = f"{task}: {share:.0%}"
            print(
                f"\r\x1b[K{line}" if terminal else line,
                end="" if terminal else "\n",
                file=sys.stderr,
                flush=True,
            )

    try:
        yield show
    finally:
        if terminal:
            print("\r\x1b[K", end="", file=sys.stderr)
