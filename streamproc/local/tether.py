"""Child processes that cannot outlive us, even if we are killed with no chance to clean up."""

import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


class Tethered:
    """A command in a process group with a watcher, which kills the group when our pipe to it closes.

    The kernel closes that pipe however we end. A group of its own also keeps the terminal's Ctrl-C
    from the command, so that we choose the order in which things stop.
    """

    def __init__(self, command: Sequence[str | Path], log: Path, env: dict[str, str] | None = None) -> None:
        with log.open("ab") as output:
            self._watcher = subprocess.Popen(
                ["/bin/sh", "-c", "read _; kill -s KILL 0"],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                process_group=0,
            )
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                process_group=self._watcher.pid,
            )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self, patience: float = 30) -> None:
        """Asks the command to end, and kills it if it has not after `patience` seconds."""
        self.process.terminate()
        try:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(patience)
        finally:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        assert self._watcher.stdin is not None
        self._watcher.stdin.close()
        self._watcher.wait()


def unwind_on_termination() -> None:
    """Makes SIGTERM and a closed terminal leave every `with` block, as Ctrl-C does."""
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
