"""Looks at the inputs, and makes a new app's plan. It writes nothing."""

import asyncio
import logging
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import aclosing
from statistics import median_high
from typing import TypeVar

from streamproc.decode.decoder import Decoded, Decoder, Formats, TryLater
from streamproc.decode.records import Records, read_records
from streamproc.errors import InputError, SettingsError
from streamproc.kafka.admin import Admin
from streamproc.kafka.private.reader import Partition, Reader
from streamproc.offline.history import span_of
from streamproc.publish.rows import spell_time
from streamproc.settings.worker import WorkerSettings
from streamproc.shuffle.messages import source_of
from streamproc.tasks.plan import Plan, fixed_settings, inputs

log = logging.getLogger(__name__)
T = TypeVar("T")
SAMPLE, FEWEST_TO_JUDGE = 200, 5


def sources(settings: WorkerSettings, widths: dict[str, int]) -> dict[Partition, int]:
    return {
        (topic, partition): source_of(number, partition)
        for number, topic in enumerate(inputs(settings))
        for partition in range(widths[topic])
    }


async def sample(
    reader: Reader, partition: Partition, start: int, stop: int, most: int = SAMPLE
) -> Records | None:
    """The first records from `start` on."""
    async with aclosing(reader.read(partition, start, stop)) as chunks:  # type: ignore[type-var]
        async for chunk in chunks:
            for records in read_records(chunk, start, stop):
                if isinstance(records, Records):
                    return records.take(slice(most))
    return None


async def patiently(decode: Callable[..., T], *arguments: object) -> T:
    """Waits for as long as the Schema Registry is down."""
    while True:
        try:
            return await asyncio.to_thread(decode, *arguments)
        except TryLater as error:
            log.warning("Waiting: %s", error)
            await asyncio.sleep(1)


async def make_plan(
    settings: WorkerSettings,
    replay: bool,
    formats: Formats,
    admin: Admin,
    reader: Reader,
    widths: dict[str, int],
) -> Plan:
    now, numbers = time.time(), sources(settings, widths)
    starts, ends = await reader.offsets(numbers, "start"), await reader.offsets(numbers, "stable")
    whole_from = 0.0
    for topic, fields in inputs(settings).items():
        decoder, samples = Decoder(fields, formats), dict[Partition, Decoded]()
        own = [partition for partition in numbers if partition[0] == topic]
        for partition in own:
            if records := await sample(reader, partition, starts[partition], ends[partition], 10 * SAMPLE):
                columns = records.values, now, records.keys, records.timestamps
                samples[partition] = await patiently(decoder.decode, *columns)
        for warning in await loss_warnings(admin, topic):
            log.warning("%s", warning)
        if settings.max_dead_share < 1:
            _refuse_if_unreadable(topic, samples.values())
        for side in (own.side for own in fields if own.filters and samples):
            if not any(len(decoded.seen[side].times) for decoded in samples.values()):
                log.warning("None of the first records of %s passes the %s' filter", topic, side.name.lower())
        if trimmed := [partition for partition in own if starts[partition] > 0]:
            firsts = [first for p in trimmed if p in samples and (first := first_time(samples[p]))]
            whole_from = max(whole_from, *firsts or [await _retained_from(admin, topic, now)])
    return Plan(
        instance=uuid.uuid4().hex,
        created=now,
        settings=fixed_settings(settings, replay),
        output_topic=settings.output_topic,
        first_bucket=_first_bucket(settings, min(whole_from, now)),
        stop_bucket=span_of(settings, settings.bucket).stop,
        starts={numbers[partition]: offset for partition, offset in starts.items()},
        ends={numbers[partition]: offset for partition, offset in ends.items()} if replay else None,
    )


async def loss_warnings(admin: Admin, topic: str) -> list[str]:
    """Of settings by which an input loses records, and its offsets do not show it."""
    config, warnings = (await admin.configs([topic]))[topic], []
    if "compact" in config.get("cleanup.policy", ""):
        warnings.append(
            f"{topic} is compacted, which removes records before they are counted: set cleanup.policy=delete"
        )
    if config.get("unclean.leader.election.enable") == "true":
        warnings.append(
            f"{topic} may lose records in an election, and reuse their offsets: "
            "set unclean.leader.election.enable=false"
        )
    return warnings


def _refuse_if_unreadable(topic: str, samples: Iterable[Decoded]) -> None:
    """A wrong field name in a small topic would stay under the limit on dead letters, and give rates of 0."""
    samples = list(samples)
    reasons = [reason for decoded in samples for reason in decoded.rejects.values()]
    if len(reasons) >= FEWEST_TO_JUDGE and not any(
        len(seen.times) for d in samples for seen in d.seen.values()
    ):
        raise InputError(
            f"none of the first {len(reasons)} records of {topic} can be read ({reasons[0]}): "
            "check --ad-field and --time-field, or pass --max-dead-share 1 to make them dead letters"
        )


def first_time(decoded: Decoded) -> float | None:
    """When a partition's records begin. A first record or batch with a wrong clock is outvoted."""
    seen = max(decoded.seen.values(), key=lambda own: len(own.times))
    if not (times := seen.times.tolist()):
        return None
    # Too early a start would publish a bucket that is not whole, so a slow clock is doubted sooner.
    usual_step = (median_high(times) - median_high(times[:3])) / len(times)
    is_stray = len(times) > 2 and times[1] - times[0] > 3_600 + 100 * abs(usual_step)
    return float(min(median_high(times[:3]) if is_stray else times[0], median_high(times)))


async def _retained_from(admin: Admin, topic: str, now: float) -> float:
    """For a topic that has no record left to tell."""
    retention = int((await admin.configs([topic]))[topic].get("retention.ms", -1))
    return now - max(retention, 0) / 1_000


def _first_bucket(settings: WorkerSettings, whole_from: float) -> int:
    asked = max(span_of(settings, settings.bucket).start, 0)
    whole = int(whole_from // settings.bucket) + 1 if whole_from else 0
    if whole <= asked:
        return asked
    start = spell_time(whole * settings.bucket)
    if settings.seed_counts:
        raise SettingsError(
            f"the inputs are whole only from {start}: set --from to that or later, with a seed up to it"
        )
    log.warning(
        "Retention has trimmed the inputs, so rows start at %s, the first bucket that both hold whole", start
    )
    return whole
