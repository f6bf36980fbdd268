"""A shard's state as named pages in a table.

A page is compressed, and cut into pieces that each fit in a Kafka message. The manifest holds the sum
of all pieces' checksums, so a piece that is missing, stale, left over or damaged shows when the shard
is opened, and the manifest stays small however many pages there are.
"""

from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from typing import NamedTuple, Protocol

import google_crc32c
import lz4.block
import msgspec

from streamproc.errors import StateError
from streamproc.state.format import FORMAT, check_format

MANIFEST = b"manifest"
Changes = list[tuple[bytes, bytes | None]]
"""Table entries to write; None deletes."""


class DamagedStateError(StateError):
    """The local table is not what was committed. The changelog may still have it right."""


class Store(Protocol):
    """One partition of the table, as committed."""

    def get(self, key: bytes) -> bytes | None: ...

    def items(self) -> Iterable[tuple[bytes, bytes]]: ...


class Manifest(msgspec.Struct):
    instance: str
    serial: int = 0
    digest: int = 0
    format: int = FORMAT


class _Entry(NamedTuple):
    pieces: int = 0
    size: int = 0
    digest: int = 0

    def plus(self, key: bytes, piece: bytes) -> "_Entry":
        checksum = google_crc32c.extend(google_crc32c.value(key), piece)
        return _Entry(self.pieces + 1, self.size + len(piece), self.digest + checksum)


def _key(name: str, number: int) -> bytes:
    return f"{name}#{number}".encode()


def read_committed(store: Store, name: str) -> bytes | None:
    pieces = list(takewhile(bool, (store.get(_key(name, number)) for number in count())))
    return lz4.block.decompress(b"".join(filter(None, pieces))) if pieces else None


class Pages:
    def __init__(self, store: Store, instance: str, serial: int, piece_bytes: int) -> None:
        """Opens the state that checkpoint number `serial` left, or refuses."""
        self._store, self._piece_bytes = store, piece_bytes
        self._entries: dict[str, _Entry] = {}
        self._pending: dict[bytes, bytes | None] = {}
        found = Manifest(instance)
        for key, piece in store.items():
            if key == MANIFEST:
                found = _read_manifest(piece)
            else:
                name = key.decode(errors="replace").rpartition("#")[0]
                self._entries[name] = self._entries.get(name, _Entry()).plus(key, piece)
        self._manifest = Manifest(instance, serial, sum(entry.digest for entry in self._entries.values()))
        if (found.instance, found.serial) != (instance, serial):
            raise DamagedStateError(
                f"checkpoint {serial} was committed, but its table does not hold that one"
            )
        if found.digest != self._manifest.digest:
            raise DamagedStateError("pages of its table are missing or damaged")

    @property
    def serial(self) -> int:
        return self._manifest.serial

    def names(self, family: str) -> list[str]:
        return [name for name in self._entries if name.startswith(f"{family}/")]

    def size(self, name: str) -> int:
        return self._entries[name].size

    def read(self, name: str) -> bytes:
        pieces, found = [], _Entry()
        for key in self._keys(name):
            pieces.append(self._pending.get(key) or self._store.get(key) or b"")
            found = found.plus(key, pieces[-1])
        if found != self._entries.get(name):
            raise DamagedStateError(f"page {name} is missing or damaged")
        data: bytes = lz4.block.decompress(b"".join(pieces))
        return data

    def write(self, name: str, data: bytes | memoryview) -> None:
        self.delete(name)
        packed, entry = lz4.block.compress(data, mode="fast", acceleration=8), _Entry()
        for first in range(0, len(packed), self._piece_bytes):
            key = _key(name, entry.pieces)
            piece = self._pending[key] = packed[first : first + self._piece_bytes]
            entry = entry.plus(key, piece)
        self._entries[name] = entry
        self._manifest.digest += entry.digest

    def delete(self, name: str) -> None:
        self._pending.update(dict.fromkeys(self._keys(name)))
        self._manifest.digest -= self._entries.pop(name, _Entry()).digest

    def changes(self) -> Changes:
        """The next checkpoint, manifest last. It must reach the store before any page is read again."""
        self._manifest.serial += 1
        pending, self._pending = self._pending, {}
        return [*pending.items(), (MANIFEST, msgspec.json.encode(self._manifest))]

    def _keys(self, name: str) -> Iterator[bytes]:
        return (_key(name, number) for number in range(self._entries.get(name, _Entry()).pieces))


def _read_manifest(stored: bytes) -> Manifest:
    try:
        check_format(msgspec.json.decode(stored, type=dict).get("format"))
        return msgspec.json.decode(stored, type=Manifest)
    except ValueError:
        raise DamagedStateError("the manifest of its table is damaged") from None
