"""Workers that are killed, frozen or broken, and disks that fail them, under traffic on real Kafka."""

import random
import shutil
import signal
import time
import urllib.error
import urllib.request

from confluent_kafka import TopicPartition

from streamproc.local.broker import free_ports
from tests.integration import sabotage
from tests.integration.faults import (
    PATIENT,
    configure,
    corrupt,
    ends,
    feeding,
    freeze_in_commit,
    last_words,
    stop,
    tables,
    times_logged,
    wait_for_log,
)
from tests.integration.harness import until


def test_kills_inside_commits_lose_no_row_and_double_none(app, feed):
    """F1. `python -m benchmarks.soak --only kills` makes it 50 kills."""
    for topic in ("counts", "rates", "control"):
        worker = app.start(waits=PATIENT)
        wait_for_log(worker, "published")
        assert freeze_in_commit(app, worker, f"{app.id}-{topic}")
        worker.kill()
    worker = app.start(waits=PATIENT)
    wait_for_log(worker, "Running")
    time.sleep(random.random())
    worker.kill()
    app.start(waits=PATIENT)
    feed.assert_right()


def test_a_stale_corrupt_or_wiped_disk_is_rebuilt_from_the_changelog(app, feed):
    """F2, and F6: each of these restores ends at a transaction's marker."""
    disk, stale = app.folder / "disk", app.folder / "stale"

    def work():
        worker = app.start(waits=PATIENT)
        feed.wait_for_output()
        stop(worker)

    work()
    shutil.copytree(disk, stale)
    work()
    now, before, rng = tables(disk), tables(stale), random.Random(1)
    shutil.rmtree(now[0])
    shutil.copytree(before[0], now[0])
    shutil.rmtree(now[1])
    shutil.copytree(before[3], now[1])
    for shard, pattern in ((2, "*.sst"), (3, "MANIFEST-*")):
        files = sorted(now[shard].glob(pattern))
        assert files
        for path in files:
            corrupt(path, rng)
    work()
    assert times_logged(app.workers[-1], "local state is not whole")
    shutil.rmtree(disk)
    app.start(waits=PATIENT)
    feed.assert_right()


def test_workers_join_and_a_clean_stop_hands_over_without_waiting_for_a_timeout(app, feed):
    """F3, and O4: each worker is replaced in turn, with hours open."""
    waits = (*PATIENT, "--session-timeout", "300s")
    old = [app.start(waits=waits, disk=disk) for disk in "ab"]
    until(lambda: all(times_logged(worker, "published") for worker in old), what=app.logs)
    for worker, disk in zip(old, "ca", strict=True):
        new = app.start(waits=waits, disk=disk)
        wait_for_log(new, "Running")
        stop(worker)
        feed.wait_for_output()
    feed.assert_right()
    assert "is not whole" not in app.logs()


def test_a_frozen_worker_is_fenced_and_its_open_transaction_never_shows(app, feed):
    """F4."""
    zombie = app.start(waits=PATIENT)
    wait_for_log(zombie, "published")
    assert freeze_in_commit(app, zombie, app.output)
    heir = app.start(waits=PATIENT, disk="other")
    feed.wait_for_output()
    rejoins = times_logged(zombie, "Joining afresh")
    zombie.process.send_signal(signal.SIGCONT)
    wait_for_log(zombie, "Joining afresh", rejoins + 1)
    stop(heir)
    feed.assert_right()


def test_a_standby_takes_over_from_its_copy_and_a_trimmed_changelog_is_refused(app):
    """F6. The ads' keys are written once, at the start, so after the trimming only the disks have them."""
    changelog = f"{app.id}-state-changelog"
    with feeding(app.create_inputs(), ads=16, per_tick=20) as feed:
        first, second = (app.start(waits=PATIENT, disk=disk) for disk in "ab")
        until(lambda: all(times_logged(worker, "published") for worker in app.workers), what=app.logs)
        feed.wait_for_output()
        cut = [TopicPartition(changelog, *end) for end in ends(app, changelog).items()]
        feed.wait_for_output()
        configure(app, changelog, cleanup_policy="compact,delete")
        for deletion in app.admin.delete_records(cut).values():
            deletion.result()
        configure(app, changelog, cleanup_policy="compact")
        first.kill()
        feed.assert_right()
        stop(second)

        rows = app.rows()
        refusal = last_words(app.start(waits=PATIENT, disk="empty"), code=5)
        assert f"the changelog {changelog} has lost state" in refusal
        assert len(app.rows()) == len(rows)


def test_a_rejected_record_or_a_full_disk_commits_nothing_and_is_named(app, feed):
    """F8. The output topic takes its rows, and the latest topic refuses those of the same transaction."""
    latest = f"{app.id}-latest"
    app.create(latest, 1, cleanup_policy="compact", max_message_bytes="100")
    refusal = last_words(app.start("--latest-topic", latest, waits=PATIENT), code=4)
    assert latest in refusal
    assert "max.message.bytes" in refusal
    assert sum(app.offsets(app.output).values())
    assert not app.rows()

    worker = sabotage.start(app, waits=PATIENT)
    feed.wait_for_output()
    sabotage.order(worker, "fill_disk")
    assert "is full" in last_words(worker, code=5)
    app.start(waits=PATIENT)
    feed.assert_right()


def test_a_task_that_ends_in_silence_is_replaced_and_one_that_keeps_ending_stops_the_worker(app, feed):
    """F11. Nothing of the stays that ended is left in the process."""
    worker = sabotage.start(app, waits=PATIENT)
    feed.wait_for_output()
    before = sabotage.order(worker, "census")
    for times, task in enumerate(("_execute_actor", "_fetcher"), 1):
        assert sabotage.order(worker, "cancel", task)
        wait_for_log(worker, "ended unasked", times)
        feed.assert_right()

    def has_grown():
        return {kind: n for kind, n in sabotage.order(worker, "census").items() if n > before[kind]}

    until(lambda: not has_grown(), 60, lambda: f"{before} -> {has_grown()}")
    assert sabotage.order(worker, "cancel", "_slurp_changelogs")
    assert "again and again" in last_words(worker, code=1)


def test_a_disk_wiped_in_use_and_a_restore_that_hangs_need_no_operator(app, feed):
    """F2 and F11."""
    worker = sabotage.start(app, waits=PATIENT, STANDSTILL_SECONDS=8)
    wait_for_log(worker, "published")
    sabotage.order(worker, "hang_next_restore")
    shutil.rmtree(app.folder / "disk", ignore_errors=True)
    wait_for_log(worker, "local state is not whole")
    wait_for_log(worker, "no progress in restoring state")
    feed.assert_right()


def test_a_worker_that_died_while_it_created_the_app_does_not_hold_up_the_next(app, feed):
    """Its transaction is of the long kind that a seed needs."""
    app.create(f"{app.id}-control", 2, cleanup_policy="compact")
    founder = app.producer(transactional_id=f"{app.id}/plan", transaction_timeout_ms=900_000)
    founder.init_transactions(120)
    founder.begin_transaction()
    founder.produce(f"{app.id}-control", b"never committed", b"plan", partition=0)
    assert founder.flush(120) == 0
    sabotage.start(app, waits=PATIENT, ABANDONED_SECONDS=1)
    feed.assert_right()


def test_a_stuck_partition_fails_the_liveness_probe_and_a_dead_agent_ends_the_process(app, feed):
    """F11."""
    port = next(free_ports())

    def complaint():
        try:
            urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz", timeout=60).close()
        except urllib.error.HTTPError as answer:
            return answer.read().decode()
        return ""

    worker = sabotage.start(app, "--web-port", port, waits=PATIENT, STUCK_SECONDS=7)
    wait_for_log(worker, "published")
    until(lambda: not complaint())
    sabotage.order(worker, "starve", app.events, 1)
    until(lambda: f"partition 1 of {app.events} is stuck" in complaint(), what=complaint)
    sabotage.order(worker, "break_agent")
    assert worker.process.wait(120) == 1
    assert "a bug in the count task" in worker.log.read_text()
