"""A worker's folder. It is a cache, so a shard that is damaged there is wiped and restored."""

import fcntl
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from streamproc.errors import StateError
from streamproc.tasks.pages import DamagedStateError

MOST_WIPES = 2
"""The second is in case the disk failed again while the shard was being restored."""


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
def own_folder(parent: Path) -> Iterator[Path]:
    """The first that no other worker on this machine has locked."""
    for number in count():
        folder = (parent / str(number)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield folder
            return
