"""Goes through a worker's start with the worker's own checks, and changes nothing on the cluster or disk."""

import asyncio
import logging
import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack

from streamproc.decode.decoder import Decoder, TryLater
from streamproc.errors import BrokerError, InputError, SettingsError
from streamproc.inspect.doctor import access
from streamproc.inspect.doctor import records as judging
from streamproc.inspect.doctor.findings import Findings
from streamproc.kafka import topics
from streamproc.kafka.admin import Admin
from streamproc.kafka.connection import check_connection, client_options
from streamproc.kafka.private.reader import Reader
from streamproc.kafka.private.rights import Rights
from streamproc.kafka.topics import Names
from streamproc.registry.formats import formats
from streamproc.settings.records import Side
from streamproc.settings.worker import WorkerSettings
from streamproc.tasks.plan import inputs
from streamproc.worker.control import Control, task_name
from streamproc.worker.setup import Job, new_plan, stored_plan
from streamproc.worker.survey import SAMPLE, loss_warnings, sample, sources

MOST_PARTITIONS = 32
REGISTRY_SECONDS = 5


def examine(settings: WorkerSettings, replay: bool, show: Callable[[str], None]) -> None:
    """Shows each finding as it is made. If any is a failure, raises an error of the first one's kind."""
    findings = Findings(show)
    job = Job(settings, replay, Names.of(settings, replay), client_options(settings), formats(settings))
    relay = _Relay(findings)
    logging.getLogger().addHandler(relay)
    try:
        with findings.checking():
            asyncio.run(_examine(job, findings))
    finally:
        logging.getLogger().removeHandler(relay)
    if failures := findings.failures:
        raise type(failures[0])(f"{len(failures)} check(s) failed; the first: {failures[0]}")
    show(f"Ready to {'replay' if replay else 'run'}, with {findings.warnings} warning(s).")


class _Relay(logging.Handler):
    """What the worker's start would warn of is a finding. aiokafka's log of each retry is not."""

    def __init__(self, findings: Findings) -> None:
        super().__init__(logging.WARNING)
        self._findings = findings
        self.addFilter(logging.Filter("streamproc"))

    def emit(self, record: logging.LogRecord) -> None:
        self._findings.warn(record.getMessage())


async def _examine(job: Job, findings: Findings) -> None:
    settings, options = job.settings, job.client_options
    findings.heading("Connection")
    await check_connection(settings)
    async with AsyncExitStack() as stack:
        admin = await stack.enter_async_context(Admin(options))
        reader = await stack.enter_async_context(Reader(options))
        rights = await stack.enter_async_context(Rights(options))
        widths, brokers = await admin.widths(), rights.brokers
        login = f" and {settings.mechanism}" if settings.mechanism else ""
        findings.ok(
            f"{settings.broker} answers over {settings.protocol}{login}, for {len(brokers)} broker(s)"
        )
        each = (check_connection(settings.model_copy(update={"broker": broker})) for broker in brokers)
        for failure in filter(None, await asyncio.gather(*each, return_exceptions=True)):
            findings.fail(BrokerError(f"not every broker can be used: {failure}"))
        if findings.failures:
            return
        with findings.checking():
            await access.check_cluster(rights, widths)

        findings.heading("Permissions")
        found = await access.check_rights(job, rights, widths, findings)

        findings.heading("Topics")
        replicas = settings.replication_factor or min(3, len(brokers))
        missing = await access.check_topics(job, admin, widths, found, replicas, findings)
        with findings.checking():
            topics.require_inputs(settings, widths)

        ads: dict[Side, Counter[str]] = {}
        for topic in inputs(settings):
            if topic in widths:
                findings.heading(f"Input {topic}, with {widths[topic]} partition(s)")
                with findings.checking():
                    access.require_leaders(topic, found[topic])
                    ads |= await _check_input(job, admin, reader, topic, widths[topic], findings)
        # In a topic that is keyed by ad, some of the partitions show only some of the ads.
        if widths.get(settings.impressions_topic, 0) <= MOST_PARTITIONS:
            judging.check_ids_meet(ads, findings)

        findings.heading(f"App {job.names.group}")
        if findings.failures:
            findings.note("its state is checked once the failures above are mended")
        else:
            with findings.checking():
                await _check_app(job, admin, reader, widths, findings)
        with findings.checking():
            _check_files(settings)

    if missing:
        findings.heading("Topics needed, if the worker is not to create them")
        for command in access.topic_commands(missing, replicas):
            findings.note(command)
    findings.heading("ACLs needed, if the cluster has an authorizer")
    for command in access.acl_commands(access.needed_acls(job, widths)):
        findings.note(command)


async def _check_input(
    job: Job, admin: Admin, reader: Reader, topic: str, width: int, findings: Findings
) -> dict[Side, Counter[str]]:
    for warning in await loss_warnings(admin, topic):
        findings.warn(warning)
    partitions = [(topic, number) for number in range(width)]
    starts, ends = await reader.offsets(partitions, "start"), await reader.offsets(partitions, "stable")
    filled = [partition for partition in partitions if starts[partition] < ends[partition]]
    decoder, samples = Decoder(inputs(job.settings)[topic], job.formats), list[judging.Sample]()
    for partition in filled[:: len(filled) // (MOST_PARTITIONS + 1) + 1]:
        start = max(starts[partition], ends[partition] - SAMPLE)
        records = await sample(reader, partition, start, ends[partition])
        deadline = time.monotonic() + REGISTRY_SECONDS
        while records:
            try:
                decoded = decoder.decode(records.values, time.time(), records.keys, records.timestamps)
            except TryLater as problem:
                if time.monotonic() > deadline:
                    raise SettingsError(f"a worker would wait, since {problem}") from None
                await asyncio.sleep(0.2)
            else:
                samples.append(judging.Sample(partition[1], records, decoded))
                break
    if not samples:
        findings.warn(
            f"{topic} has no committed records to try the field options on: check again when it has"
        )
        return {}
    judging.check_readable(topic, samples, job.settings.max_dead_share, findings)
    return {
        fields.side: judging.check_input(fields, samples, job.settings, job.formats, findings)
        for fields in inputs(job.settings)[topic]
    }


async def _check_app(
    job: Job, admin: Admin, reader: Reader, widths: dict[str, int], findings: Findings
) -> None:
    control = Control(reader, job.names)
    if not await stored_plan(job, control, widths):
        await new_plan(job, admin, reader, widths)
        return findings.ok("it is new, and can be created with these settings")
    findings.ok("it exists, and these settings fit its state")
    positions = await control.positions(wait=False)
    for partition, start in (await reader.offsets(sources(job.settings, widths), "start")).items():
        position = positions.get(task_name(partition))
        if position and not position.done and position.next < start and not job.settings.skip_lost_input:
            raise InputError(
                f"{start - position.next:,} offsets of {partition[0]} partition {partition[1]} were removed "
                "before they were read: pass --skip-lost-input to go on without them"
            )


def _check_files(settings: WorkerSettings) -> None:
    folder = settings.data_dir.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise SettingsError(f"{nearest} is no folder that we may write in: choose another --data-dir")
    if settings.seed_counts and not os.access(settings.seed_counts, os.R_OK):
        raise SettingsError(f"cannot read {settings.seed_counts}: check --seed-counts")
