"""Finds the app on the cluster, or creates it. Every refusal comes before the first write."""

import asyncio
import time
from typing import Any, NamedTuple

from streamproc.decode.decoder import Formats
from streamproc.errors import SettingsError, StateError, StreamprocError
from streamproc.kafka import topics
from streamproc.kafka.admin import Admin
from streamproc.kafka.private.reader import Reader
from streamproc.kafka.topics import Names
from streamproc.kafka.transactions import Transactor
from streamproc.publish.routing import Destination
from streamproc.settings.worker import WorkerSettings
from streamproc.tasks.plan import Plan
from streamproc.worker.control import Control, send_plan
from streamproc.worker.seed import seed_messages
from streamproc.worker.survey import make_plan

LONGEST_SEEDING = 900
ABANDONED_SECONDS = 30
"""A plan whose seed has not grown for this long was left by a worker that died."""


class Job(NamedTuple):
    """What a worker is started with."""

    settings: WorkerSettings
    replay: bool
    names: Names
    client_options: dict[str, Any]
    formats: Formats


class Setup(NamedTuple):
    plan: Plan
    destinations: dict[str, Destination]


async def stored_plan(job: Job, control: Control, widths: dict[str, int]) -> Plan | None:
    """The app's plan if it has one, and if the settings and topics still fit it."""
    plan = await control.plan() if job.names.control in widths else None
    if plan:
        plan.check(job.settings)
        for topic in (job.names.counts, job.names.changelog):
            if topic not in widths:
                raise StateError(f"the app's topic {topic} is gone: start a new --app-id, with --seed-counts")
    return plan


def require_same_app(found: Plan | None, known: Plan) -> None:
    if not found or found.instance != known.instance:
        raise StateError("the app's topics, or the cluster, were recreated under this worker: start it again")


async def new_plan(job: Job, admin: Admin, reader: Reader, widths: dict[str, int]) -> Plan:
    settings, names = job.settings, job.names

    async def is_used(topic: str | None) -> bool:
        partitions = [(topic or "", number) for number in range(widths.get(topic or "", 0))]
        return await reader.offsets(partitions, "start") != await reader.offsets(partitions, "end")

    if await is_used(names.changelog):
        raise StateError(
            f"{names.changelog} holds state, but {names.control} has no plan: use a new --app-id"
        )
    if job.replay:
        production = Names.of(settings, replay=False)
        live = await Control(reader, production).plan() if production.control in widths else None
        if live and live.output_topic == settings.output_topic:
            raise SettingsError(
                f"app {settings.app_id} publishes to {live.output_topic}: give another --output-topic"
            )
        if await is_used(settings.latest_topic):
            raise SettingsError(
                f"a replay would overwrite {settings.latest_topic}: give another --latest-topic"
            )
    if (job.replay or not settings.from_) and await is_used(settings.output_topic):
        way = "" if job.replay else ", or take it over with --from"
        raise SettingsError(
            f"the topic {settings.output_topic} has rows from another app, which a new one would "
            f"publish again: give another --output-topic{way}"
        )
    return await make_plan(settings, job.replay, job.formats, admin, reader, widths)


async def set_up(job: Job, admin: Admin, reader: Reader, control: Control, known: Plan | None) -> Setup:
    """`known` is the plan that this process has worked on so far."""
    settings, widths = job.settings, await admin.widths()
    topics.require_inputs(settings, widths)
    stored = plan = await stored_plan(job, control, widths)
    if known:
        require_same_app(plan, known)
    if not plan:
        try:
            plan = await new_plan(job, admin, reader, widths)
        except StreamprocError:
            # Another worker may have created the app meanwhile, and filled its topics.
            if not (plan := await stored_plan(job, control, await admin.widths())):
                raise
            stored = plan

    needed = topics.needed(settings, job.names)
    if missing := [topic for topic in needed if topic.name not in widths]:
        if not settings.create_topics:
            raise SettingsError(
                f"the topic {missing[0].name} is missing: `streamproc doctor` lists those to create"
            )
        widths = await admin.create(missing, settings.replication_factor)
    configs = await admin.configs(topic.name for topic in needed)
    destinations = {
        topic.name: topics.check(topic, widths[topic.name], configs[topic.name]) for topic in needed
    }
    if not stored:
        await _wait_for_other_founder(job, reader, control)
        plan = await _agree(job, control, plan, destinations[job.names.counts])
        plan.check(settings)
    return Setup(plan, destinations)


async def _wait_for_other_founder(job: Job, reader: Reader, control: Control) -> None:
    shards = [(job.names.counts, shard) for shard in range(job.settings.shards)]
    seeded, grew_at = None, time.monotonic()
    while await control.plan_is_being_written() and time.monotonic() - grew_at < ABANDONED_SECONDS:
        if (ends := await reader.offsets(shards, "end")) != seeded:
            seeded, grew_at = ends, time.monotonic()
        await asyncio.sleep(0.2)


async def _agree(job: Job, control: Control, proposal: Plan, counts: Destination) -> Plan:
    """Workers that start together share one transactional id, so only one of their plans is committed."""
    if plan := await control.plan():
        return plan
    longest = LONGEST_SEEDING if job.settings.seed_counts else 15
    transactor = Transactor(job.client_options, job.names.transactional_id("plan"), longest)
    try:
        await transactor.fence()
        if plan := await control.plan():
            return plan
        async with transactor.transaction():
            await send_plan(transactor, job.names, proposal)
            await transactor.flush()
            for shard, message in seed_messages(job.settings, proposal.first_bucket, counts.batch_bytes):
                await transactor.send(counts.topic, shard, None, message)
        return proposal
    finally:
        await transactor.close()
