"""A worker's folder. It is a cache, so a shard that is damaged there is wiped and restored."""

import fcntl
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from streamproc.errors import StateError
from streamproc.state.pages import DamagedStateError

MOST_WIPES = 2
"""The second is in case the disk failed again while the shard was being restored."""
_INSTANCE = re.compile("[0-9a-f]{32}")


class DamagedShardsError(DamagedStateError):
    """These shards could not be opened."""

    def __init__(self, shards: dict[int, StateError]) -> None:
        super().__init__("; ".join(f"shard {number}: {error}" for number, error in shards.items()))
        self.shards = shards


class Wipes:
    """How often each shard has been wiped since it last opened here, or was last another worker's."""

    def __init__(self, changelog: str, shards: int) -> None:
        self._changelog, self._shards = changelog, shards
        self._wiped: Counter[int] = Counter()

    def note_opening(self, failed: set[int]) -> None:
        self._wiped = Counter({shard: self._wiped[shard] for shard in failed})

    def shards_to_wipe(self, error: DamagedStateError) -> set[int]:
        """Raises if a shard comes out damaged when it is restored from nothing."""
        if not isinstance(error, DamagedShardsError):
            return set(range(self._shards))
        for shard, cause in error.shards.items():
            if self._wiped[shard] >= MOST_WIPES:
                raise StateError(
                    f"the changelog {self._changelog} has lost state (shard {shard}: {cause}): "
                    "start a new --app-id, with --seed-counts"
                ) from None
        self._wiped.update(error.shards.keys())
        return set(error.shards)


@contextmanager
def own_folder(instance: Path) -> Iterator[Path]:
    """The first in `instance` that no other worker has locked. What other instances left beside it goes."""
    instance = instance.absolute()
    instance.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        # In turns, or a folder could be removed between its making and its locking.
        with _locked(instance.parent, wait=True):
            for other in instance.parent.iterdir():
                if other != instance and _INSTANCE.fullmatch(other.name):
                    _remove_unused(other)
            for number in count():
                folder = instance / str(number)
                folder.mkdir(parents=True, exist_ok=True)
                with suppress(BlockingIOError):
                    held.enter_context(_locked(folder))
                    break
        yield folder


def _remove_unused(instance: Path) -> None:
    """A folder that is locked may serve an app of the same name on another cluster."""
    for lock in list(instance.glob("[0-9]*/lock")):
        with suppress(OSError), _locked(lock.parent):
            # The lock goes last, so a removal that is cut short is taken up again.
            for part in lock.parent.iterdir():
                if part.is_dir():
                    shutil.rmtree(part)
            shutil.rmtree(lock.parent)
    with suppress(OSError):
        instance.rmdir()


@contextmanager
def _locked(folder: Path, wait: bool = False) -> Iterator[None]:
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
