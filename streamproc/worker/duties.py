"""What a worker does by the clock: checkpoints, reports, trimming the counts topic, and its status."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator

from aiokafka import AIOKafkaProducer

from streamproc.count.clock import Report
from streamproc.kafka.admin import Admin
from streamproc.kafka.failures import KAFKA_TROUBLE, describe
from streamproc.kafka.transactions import STEP_SECONDS
from streamproc.offline.progress import Progress
from streamproc.settings.worker import WorkerSettings
from streamproc.shuffle.messages import Beat, encode
from streamproc.tasks.plan import inputs
from streamproc.worker.assignment import Assignment
from streamproc.worker.control import Control, task_name
from streamproc.worker.counting import bad_run
from streamproc.worker.membership import Membership
from streamproc.worker.setup import require_same_app

log = logging.getLogger(__name__)
TRIM_SECONDS = 30
DRAIN_SECONDS = 300
_REPORTS_PER_MESSAGE = 200


def report_interval(settings: WorkerSettings) -> float:
    """For a worker whose partitions are all silent. A round of the watermark takes three of these."""
    return max(settings.checkpoint_interval, 0.35 * settings.settle)


async def _every(seconds: float, membership: Membership) -> AsyncIterator[Assignment]:
    while True:
        due = time.monotonic() + seconds
        if (assignment := membership.assignment) and assignment.is_open:
            yield assignment
        else:
            due = time.monotonic() + min(seconds, 0.1)
        await asyncio.sleep(due - time.monotonic())


async def checkpoint_counts(membership: Membership, producer: AIOKafkaProducer) -> None:
    """Commits each count task, and then reports for all of them at once, which keeps idle ones cheap."""
    job, status = membership.context.job, membership.context.status
    reported = stopping_since = 0.0
    async for assignment in _every(job.settings.checkpoint_interval, membership):
        runners = list(assignment.counting.values())
        stopped = [(runner.partition, letter) for runner in runners if (letter := runner.task.stopped_by)]
        drained = [not runner.task.wants_input for runner in runners]
        reports = await asyncio.gather(*(runner.tick() for runner in runners))
        now = time.monotonic()
        if stopped:
            # The other partitions are first read up to their own bad runs, with the settings that fit them.
            stopping_since = stopping_since or now
            settled = all(
                done or (report and report.caught_up) for done, report in zip(drained, reports, strict=True)
            )
            if settled or now - stopping_since > DRAIN_SECONDS:
                raise bad_run(*stopped[0])
        if job.replay or not runners:
            status.kafka_seen = now
        elif (
            any(report and report.clock is not None for report in reports)
            or now - reported >= status.report_interval
        ):
            await _send_reports(membership, producer, [report for report in reports if report])
            status.kafka_seen, reported = time.monotonic(), now


async def _send_reports(membership: Membership, producer: AIOKafkaProducer, reports: list[Report]) -> None:
    settings, names = membership.context.job.settings, membership.context.job.names
    partitions = sum(map(membership.consumer.topic_partitions, inputs(settings)))
    async with asyncio.timeout(STEP_SECONDS):
        for first in range(0, len(reports), _REPORTS_PER_MESSAGE):
            beat = encode(Beat(partitions, reports[first : first + _REPORTS_PER_MESSAGE]))
            sent = [
                await producer.send(names.counts, beat, partition=shard) for shard in range(settings.shards)
            ]
            await asyncio.gather(*sent)


async def checkpoint_shards(membership: Membership) -> None:
    async for assignment in _every(membership.context.job.settings.checkpoint_interval, membership):
        for runner in assignment.shards.values():
            await runner.tick()


async def keep_status(membership: Membership) -> None:
    status = membership.context.status
    async for assignment in _every(1, membership):
        status.partitions = {partition: runner.status() for partition, runner in assignment.runners.items()}
        status.shards = {shard: runner.shard_status for (_, shard), runner in assignment.shards.items()}


async def trim_counts(membership: Membership, control: Control, admin: Admin) -> None:
    """The counts topic has no retention, which could take what is unread. Shards delete what they hold."""
    trimmed: dict[int, int] = {}
    failures = 0
    async for assignment in _every(TRIM_SECONDS, membership):
        problem = await _trim(membership, assignment, control, admin, trimmed)
        failures = failures + 1 if problem else 0
        # One failure is what any change of leader brings.
        if failures > 1:
            log.warning("The counts topic could not be trimmed, and grows meanwhile: %s", problem)


async def _trim(
    membership: Membership, assignment: Assignment, control: Control, admin: Admin, trimmed: dict[int, int]
) -> str | None:
    """Returns what went wrong, if anything."""
    committed = {shard: runner.committed for (_, shard), runner in assignment.shards.items()}
    if new := {shard: offset for shard, offset in committed.items() if offset > trimmed.get(shard, 0)}:
        try:
            # No transaction fences a deletion, and our offsets mean nothing in a recreated topic.
            require_same_app(await control.plan(), membership.context.setup.plan)
            await admin.trim(membership.context.job.names.counts, new)
            trimmed.update(new)
        except KAFKA_TROUBLE as error:
            return describe(error)
    return None


async def finish_replay(membership: Membership, control: Control, admin: Admin, progress: Progress) -> None:
    """Returns when every shard, on whichever worker, has published its last bucket."""
    job, plan = membership.context.job, membership.context.setup.plan
    most_open = 1
    async for assignment in _every(0.1, membership):
        shards = assignment.shards.values()
        tasks = [runner.task for runner in assignment.counting.values()]
        if not all(task.done for task in tasks):
            total = sum(task.end - plan.starts.get(task.source, 0) for task in tasks)
            progress("Counting", 1 - sum(max(task.end - task.read, 0) for task in tasks) / max(total, 1))
        elif not all(runner.is_done for runner in shards):
            still_open = sum(runner.shard_status.open_buckets for runner in shards)
            most_open = max(most_open, still_open)
            progress("Estimating", 1 - still_open / most_open)
        elif len(shards) == job.settings.shards or await is_finished(
            control, job.names.counts, job.settings.shards
        ):
            if problem := await _trim(membership, assignment, control, admin, {}):
                log.warning("The topic %s could not be emptied: %s", job.names.counts, problem)
            return


async def is_finished(control: Control, counts_topic: str, shards: int) -> bool:
    positions = await control.positions(wait=False)
    return all((found := positions.get(task_name((counts_topic, s)))) and found.done for s in range(shards))
