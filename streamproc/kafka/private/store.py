"""Faust's RocksDB store, set up for large pages and written only after their transaction has committed.

Faust's own way writes RocksDB before the commit, so that a crash would leave it ahead of the changelog.
"""

import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import faust
import rocksdict
from faust.stores import rocksdb
from faust.types import TP, CollectionT, EventT

from streamproc.errors import StateError
from streamproc.state.pages import Changes, DamagedStateError

_SPARE_BYTES = 16 << 20
_LOG_BYTES = 1 << 20


class Partition:
    """One shard's RocksDB. The lock keeps other threads out while it is written or closed."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, threading.RLock()
        try:
            self.db = self._open()
            self.get(rocksdb.Store.offset_key)
        except StateError:
            self.close()
            shutil.rmtree(path, ignore_errors=True)
            self.db = self._open()

    def get(self, key: bytes) -> bytes | None:
        with self._errors():
            return self.db.get(key)

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        """rocksdict's own `items` takes an error for the end of the table."""
        with self._errors():
            cursor = self.db.iter()
            try:
                cursor.seek_to_first()
                while cursor.valid():
                    if (key := cursor.key()) != rocksdb.Store.offset_key:
                        yield key, cursor.value()
                    cursor.next()
                cursor.status()
            finally:
                # A traceback would hold the cursor, which keeps the table locked after `close`.
                del cursor

    def check_room(self, changes: Changes) -> None:
        needed = sum(len(value or b"") for _, value in changes) + _SPARE_BYTES
        with self._errors():
            free = shutil.disk_usage(self.path).free
        if free < needed:
            raise StateError(
                f"the disk of {self.path} is full: a checkpoint needs {needed >> 20} MiB; free some"
            )

    def write(self, changes: Changes, changelog_offset: int) -> None:
        """The offset goes last, so whatever a crash leaves is mended by restoring from the one before."""
        with self._errors():
            for key, value in changes:
                if value is None:
                    self.db.delete(key)
                else:
                    self.db.put(key, value)
            self.db.put(rocksdb.Store.offset_key, str(changelog_offset).encode())

    def close(self) -> None:
        with self.lock, suppress(Exception):
            self.db.close()

    def _open(self) -> rocksdict.Rdict:
        options = rocksdict.Options(raw_mode=True)
        options.create_if_missing(True)
        options.set_write_buffer_size(8 << 20)
        options.set_max_open_files(64)
        # Left alone, RocksDB's own log grows for as long as the table is open, and its manifest to 1 GiB.
        options.set_max_log_file_size(_LOG_BYTES)
        options.set_keep_log_file_num(2)
        options.set_max_manifest_file_size(4 * _LOG_BYTES)
        # Pages come compressed. As blobs, compaction does not copy them again and again.
        options.set_compression_type(rocksdict.DBCompressionType.none())
        options.set_enable_blob_files(True)
        options.set_min_blob_size(4_096)
        options.set_enable_blob_gc(True)
        # The changelog is the write-ahead log.
        writing = rocksdict.WriteOptions()
        writing.disable_wal = True  # type: ignore[method-assign,assignment]
        with self._errors():
            db = rocksdict.Rdict(str(self.path), options)
            db.set_write_options(writing)
            return db

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """rocksdict raises plain Exception."""
        try:
            yield
        except Exception as error:
            is_damage = "orruption" in str(error) or "No such file" in str(error)
            raise (DamagedStateError if is_damage else StateError)(
                f"RocksDB at {self.path}: {error}"
            ) from None


class PageStore(rocksdb.Store):
    on_error: Callable[[BaseException], None]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._partitions: dict[int, Partition] = {}
        self.restored_at = 0.0
        """When recovery last brought a record, on the monotonic clock."""

    def partition(self, number: int) -> Partition:
        if number not in self._partitions:
            self._partitions[number] = Partition(self.partition_path(number))
        return self._partitions[number]

    def _db_for_partition(self, partition: int) -> rocksdict.Rdict:
        return self.partition(partition).db

    def persisted_offset(self, tp: TP) -> int | None:
        stored = self.partition(tp.partition).get(self.offset_key)
        return None if stored is None else int(stored)

    def apply_changelog_batch(self, batch: Iterable[EventT[Any]], to_key: Any, to_value: Any) -> None:
        """Recovery only logs what is raised here, and goes on."""
        try:
            for message in (event.message for event in batch):
                self.restored_at = time.monotonic()
                self.partition(message.partition).write([(message.key, message.value)], message.offset)  # type: ignore[list-item]
        except StateError as error:
            self.on_error(error)

    def revoke_partitions(self, table: CollectionT, tps: set[TP]) -> None:
        for tp in tps:
            if tp.topic in table.changelog_topic.topics and tp.partition in self._partitions:
                self._partitions.pop(tp.partition).close()

    def close(self, destroy: Iterable[int] = ()) -> None:
        while self._partitions:
            self._partitions.popitem()[1].close()
        for number in destroy:
            shutil.rmtree(self.partition_path(number), ignore_errors=True)


class PageTable(faust.Table):  # type: ignore[type-arg]
    def _new_store(self) -> PageStore:
        return PageStore("rocksdb://", self.app, self, table_name=self.name, loop=self.loop)
