import random
import resource
import shutil
import subprocess
import sys

import pytest

from streamproc.errors import StateError
from streamproc.kafka.private import store
from streamproc.kafka.private.store import Partition
from streamproc.state.pages import DamagedStateError, Pages
from streamproc.worker.disk import MOST_WIPES, DamagedShardsError, Wipes, own_folder
from tests.integration.faults import corrupt

OLD, NEW = "0a" * 16, "1b" * 16


def fail_to_open(wipes, *shards):
    wipes.note_opening(failed=set(shards))
    return wipes.shards_to_wipe(DamagedShardsError({shard: StateError("a hole") for shard in shards}))


def test_a_shard_that_stays_damaged_is_refused_whatever_the_others_do():
    wipes = Wipes("log", 4)
    for other in range(MOST_WIPES):
        assert fail_to_open(wipes, 3, other) == {3, other}
    with pytest.raises(StateError, match=r"the changelog log has lost state \(shard 3: a hole\)") as refusal:
        fail_to_open(wipes, 3)
    assert not isinstance(refusal.value, DamagedStateError)


def test_a_shard_that_opened_or_moved_away_in_between_may_be_wiped_any_number_of_times():
    wipes = Wipes("log", 4)
    for _ in range(2 * MOST_WIPES):
        assert fail_to_open(wipes, 0) == {0}
        assert fail_to_open(wipes, 1) == {1}


def test_damage_that_shows_later_than_at_opening_wipes_every_shard():
    assert Wipes("log", 3).shards_to_wipe(DamagedStateError("a page")) == {0, 1, 2}


def test_workers_that_share_a_disk_get_folders_of_their_own_and_reuse_free_ones(tmp_path):
    with own_folder(tmp_path / OLD) as first, own_folder(tmp_path / OLD) as second:
        assert first != second
    with own_folder(tmp_path / OLD) as third:
        assert third == first


def test_an_earlier_instance_leaves_the_disk_once_no_worker_holds_it(tmp_path):
    with own_folder(tmp_path / OLD) as busy:
        with own_folder(tmp_path / OLD) as idle:
            for folder in (busy, idle):
                Partition(folder / "state-0.db").close()
        with own_folder(tmp_path / NEW):
            assert (busy / "state-0.db" / "CURRENT").exists()
            assert not idle.exists()
    with own_folder(tmp_path / NEW):
        assert not (tmp_path / OLD).exists()


def test_what_no_worker_made_stays_on_the_disk(tmp_path):
    files = [tmp_path / name for name in ("notes/0/lock", f"{OLD}/0/notes", f"{OLD}/notes/lock", "c" * 32)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    with own_folder(tmp_path / NEW):
        assert all(file.exists() for file in files)


@pytest.mark.parametrize("seed", range(24))
def test_whichever_file_is_spoilt_a_shard_opens_whole_or_is_found_damaged(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "shard"
    table = Partition(path)
    contents = {f"state/{number}": rng.randbytes(rng.choice((50, 20_000))) for number in range(20)}
    pages = Pages(table, "app", 0, 1 << 20)
    for name, data in contents.items():
        pages.write(name, data)
    table.write(pages.changes(), 7)
    table.close()

    files = [file for file in sorted(path.iterdir()) if file.stat().st_size and "LOG" not in file.name]
    victim = files[seed % len(files)]
    rng.choice([lambda: corrupt(victim, rng), victim.unlink, lambda: victim.write_bytes(b"x")])()
    table = Partition(path)
    try:
        pages = Pages(table, "app", 1, 1 << 20)
        assert {name: pages.read(name) for name in pages.names("state")} == contents
    except DamagedStateError:
        pass
    finally:
        table.close()


def test_a_table_that_opens_but_cannot_be_read_is_begun_anew(tmp_path):
    table = Partition(tmp_path)
    table.write([(b"page", b"text")], 7)
    table.close()
    [file] = tmp_path.glob("*.sst")
    file.write_bytes(b"\xff" * 8 + file.read_bytes()[8:])
    table = Partition(tmp_path)
    assert not list(table.items())
    table.close()


def test_a_table_can_be_opened_again_while_an_error_from_reading_it_is_still_held(tmp_path):
    table = Partition(tmp_path)
    table.write([(b"manifest", b"spoilt"), (b"page", b"text")], 7)
    with pytest.raises(DamagedStateError) as held:
        Pages(table, "app", 1, 1 << 20)
    table.close()
    table = Partition(tmp_path)
    assert table.get(b"page") == b"text", held
    table.close()


def test_a_page_that_cannot_be_read_is_not_taken_for_the_end_of_the_table(tmp_path):
    table = Partition(tmp_path)
    table.write([(b"a", b"text"), (b"b", bytes(20_000)), (b"c", b"text")], 7)
    table.close()
    [file] = tmp_path.glob("*.blob")
    file.write_bytes(file.read_bytes().replace(bytes(10_000), b"x" * 10_000, 1))
    table = Partition(tmp_path)
    with pytest.raises(DamagedStateError, match="CRC mismatch") as held:
        list(table.items())
    table.close()
    table = Partition(tmp_path)
    assert table.get(b"c") == b"text", held
    table.close()


def test_the_log_that_rocksdb_keeps_of_itself_does_not_grow_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_LOG_BYTES", 40_000)
    table = Partition(tmp_path)
    for offset in range(100):
        table.write([(b"page", b"text")], offset)
        table.db.flush()
    table.close()
    assert sum(file.stat().st_size for file in tmp_path.glob("LOG*")) < 130_000


def test_a_table_whose_folder_is_removed_under_it_counts_as_damaged(tmp_path):
    table = Partition(tmp_path / "shard")
    shutil.rmtree(table.path)
    with pytest.raises(DamagedStateError):
        table.check_room([])
    table.close()
    Partition(table.path).close()


def test_a_disk_that_takes_no_more_is_named_and_not_taken_for_damage(tmp_path):
    script = """if True:
        import os, pathlib, sys
        from streamproc.kafka.private.store import Partition
        table = Partition(pathlib.Path(sys.argv[1]))
        try:
            for offset in range(200):
                table.write([(b"%d" % offset, os.urandom(1 << 20))], offset)
        except Exception as error:
            print(type(error).__name__, error)
        table.close()
    """

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    command = [sys.executable, "-c", script, tmp_path / "shard"]
    said = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_files, check=True).stdout
    assert said.startswith(f"StateError RocksDB at {tmp_path}")
    assert "File too large" in said
