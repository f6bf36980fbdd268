"""The soak's faults. They overlap: the next may come while the group is still mending the last."""

import itertools
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress

from confluent_kafka import KafkaException

from tests.integration.faults import corrupt, ends, freeze_in_commit, wait_for_log
from tests.integration.harness import until

WORKERS, SESSION_SECONDS = 3, 8
KILLS = ["kill", "kill_in_commit", "kill_in_commit"]
DECK = [
    *KILLS,
    *KILLS,
    "freeze",
    "freeze_in_commit",
    "wipe",
    "wipe_in_use",
    "corrupt",
    "go_stale",
    "terminate",
    "lose_broker",
]


class Chaos:
    def __init__(self, app, kafka, rng, options):
        self.app, self.kafka, self.random, self.options = app, kafka, rng, options
        self.done, self.gave_up, self.broker_due = Counter(), [], 0
        self.workers = [self.start(slot) for slot in range(WORKERS)]
        for worker in self.workers:
            wait_for_log(worker, "Running")

    @staticmethod
    def schedule(seed, faults, only):
        """Shuffled decks, so that every kind comes up."""
        rng, deck = random.Random(seed), KILLS if only else DECK
        dealt = itertools.chain.from_iterable(rng.sample(deck, len(deck)) for _ in itertools.count())
        return list(itertools.islice(dealt, faults))

    def run(self, faults):
        for number, name in enumerate(faults, 1):
            self.revive()
            if time.monotonic() > self.broker_due:
                for node in self.kafka.nodes:
                    node.launch()
            slot = self.random.randrange(WORKERS)
            outcome = getattr(self, name)(slot) or name
            self.done[outcome] += 1
            print(f"{time.strftime('%H:%M:%S', time.gmtime())} {number}: {outcome} ({slot})", flush=True)
            if self.random.random() < 0.5:
                time.sleep(self.random.uniform(0, 3))
            else:
                self.wait_for_progress()
        self.kafka.start()

    def start(self, slot):
        return self.app.start(*self.options, disk=f"disk-{slot}", waits=())

    def revive(self):
        """No fault here is a reason for a worker to exit."""
        for slot, worker in enumerate(self.workers):
            if not worker.running:
                self.gave_up.append(worker)
                print(f"{worker.log} ends: {worker.log.read_text().splitlines()[-1:]}", flush=True)
                self.workers[slot] = self.start(slot)

    def wait_for_progress(self, seconds=20):
        """Until every shard has committed again, so that faults also meet workers at full work."""
        deadline, before = time.monotonic() + seconds, None
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                now = ends(self.app, f"{self.app.id}-state-changelog")
                before = before or now
                if all(now[shard] > before[shard] + 1 for shard in now):
                    return
            time.sleep(0.3)

    def kill(self, slot, meanwhile=lambda disk: None):
        self.workers[slot].kill()
        meanwhile(self.app.folder / f"disk-{slot}")
        self.workers[slot] = self.start(slot)

    def catch_in_commit(self, slot):
        """The slot of a worker that is now frozen in a transaction, or None."""
        topic = f"{self.app.id}-{self.random.choice(['counts', 'rates', 'state-changelog', 'control'])}"
        for turn in range(10 * WORKERS):
            if freeze_in_commit(self.app, self.workers[candidate := (slot + turn) % WORKERS], topic, 2):
                return candidate
        return None

    def kill_in_commit(self, slot):
        caught = self.catch_in_commit(slot)
        self.kill(slot if caught is None else caught)
        return "kill" if caught is None else None

    def freeze(self, slot):
        self.workers[slot].process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + self.random.uniform(1, 5))
        self.workers[slot].process.send_signal(signal.SIGCONT)

    def freeze_in_commit(self, slot):
        caught = self.catch_in_commit(slot)
        self.freeze(slot if caught is None else caught)
        return "freeze" if caught is None else None

    def terminate(self, slot):
        worker = self.workers[slot]
        worker.stop()
        # While it is still starting, it ends as any other command does.
        if worker.process.returncode not in (0, -signal.SIGTERM, 128 + signal.SIGTERM):
            self.gave_up.append(worker)
            print(f"{worker.log} exited with {worker.process.returncode} on SIGTERM", flush=True)
        self.workers[slot] = self.start(slot)

    def wipe(self, slot):
        self.kill(slot, lambda disk: shutil.rmtree(disk, ignore_errors=True))

    def wipe_in_use(self, slot):
        for tables in (self.app.folder / f"disk-{slot}").glob("*/*/*/tables"):
            shutil.rmtree(tables, ignore_errors=True)

    def corrupt(self, slot):
        def damage(disk):
            for path in sorted(disk.glob("**/*.db/*")):
                if self.random.random() < 0.4:
                    corrupt(path, self.random)

        self.kill(slot, damage)

    def go_stale(self, slot):
        """Swaps the disk for the one that was put aside the last time."""

        def swap(disk):
            aside, spare = disk.with_name("aside"), disk.with_name("spare")
            disk.mkdir(exist_ok=True)
            shutil.copytree(aside if aside.exists() else disk, spare)
            shutil.rmtree(aside, ignore_errors=True)
            disk.rename(aside)
            spare.rename(disk)

        self.kill(slot, swap)

    def lose_broker(self, slot):
        """It stays away during the next few faults."""
        self.kafka.start()
        until(self.is_replicated, 300)
        self.kafka.nodes[slot].kill()
        self.broker_due = time.monotonic() + self.random.uniform(10, 45)

    def is_replicated(self):
        topics = self.app.admin.list_topics(timeout=60).topics.values()
        return all(len(p.isrs) == len(p.replicas) for topic in topics for p in topic.partitions.values())
