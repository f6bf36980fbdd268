"""Judges a sample of an input's records: whether they can be read, and their ids, times and lateness."""

import reprlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamproc.columns.kernel import Ints
from streamproc.columns.keys import CAMPAIGN_MARK
from streamproc.decode.decoder import Decoded, Formats
from streamproc.decode.records import Records
from streamproc.decode.scalars import Scalars
from streamproc.errors import InputError
from streamproc.inspect.doctor.findings import Findings
from streamproc.publish.rows import spell_time
from streamproc.settings.base import spell_duration
from streamproc.settings.records import KAFKA_KEY, KAFKA_TIMESTAMP, Fields, Side
from streamproc.settings.worker import WorkerSettings

NOTABLE_SHARE = 0.01
AHEAD_SECONDS = 600
FEWEST_TO_COMPARE = 20


class Sample(NamedTuple):
    partition: int
    records: Records
    decoded: Decoded


def check_readable(topic: str, samples: Sequence[Sample], max_dead_share: float, findings: Findings) -> None:
    total = sum(len(sample.records.offsets) for sample in samples)
    bad = [
        (sample, row, reason) for sample in samples for row, reason in sorted(sample.decoded.rejects.items())
    ]
    if not bad:
        tombstones = sum(len(sample.decoded.tombstones) for sample in samples)
        skipped = f"; {tombstones:,} are tombstones, which are skipped" if tombstones else ""
        return findings.ok(f"all {total:,} sampled records can be read{skipped}")
    sample, row, reason = bad[0]
    problem = (
        f"{len(bad):,} of {total:,} sampled records of {topic} cannot be read, such as partition "
        f"{sample.partition}, offset {sample.records.offsets[row]} ({reason})"
    )
    if len(bad) > max_dead_share * total:
        findings.fail(InputError(f"{problem}: check --ad-field, --time-field and the other field options"))
    else:
        findings.warn(f"{problem}: they will be dead letters")
    value = sample.records.values[row] or b""
    findings.note(f"its value: {repr(value[:200])[1:]}{'...' * (len(value) > 200)}")


def check_input(
    fields: Fields, samples: Sequence[Sample], settings: WorkerSettings, formats: Formats, findings: Findings
) -> Counter[str]:
    """Returns the number of records of each ad."""
    name, seen = fields.side.name.lower(), [sample.decoded.seen[fields.side] for sample in samples]
    ads = Counter(key for observations in seen for key in observations.keys.to_list())
    if not ads:
        if fields.filters and any(len(s.decoded.rejects) < len(s.records.offsets) for s in samples):
            _blame_filters(fields, samples, formats, findings)
        return ads
    findings.ok(f"{name}: {ads.total():,} records of {len(ads):,} ads, such as {_examples(ads)}")
    times = np.concatenate([observations.times for observations in seen])
    findings.note(f"times: from {spell_time(int(times.min()))} to {spell_time(int(times.max()))}")

    stamps = [s.records.timestamps[o.places] for s, o in zip(samples, seen, strict=True)]
    written = np.concatenate(stamps)
    if len(delays := (written // 1_000 - times)[written > 0]):
        median = int(np.median(delays))
        findings.note(
            f"delay until Kafka's timestamp: {_span(median)} in the median, {_span(delays.max())} at most"
        )
        if median < -AHEAD_SECONDS:
            findings.warn(
                f"{fields.time} is {_span(-median)} ahead of Kafka's timestamp: a time with no offset is "
                "read as UTC, so give it one, or use --time-field kafka:timestamp"
            )
    behind = np.concatenate([lateness(observations.times) for observations in seen])
    late, most = float(np.mean(behind > settings.grace)), _span(behind.max())
    findings.note(f"lateness: up to {most} behind earlier records; {late:.1%} by more than the grace")
    if late >= NOTABLE_SHARE:
        findings.warn(
            f"{late:.0%} of {name} are more than {_span(settings.grace)} late, and `run` may count those "
            f"in a later bucket: raise --grace towards {most} to avoid that"
        )
    if fields.count and not any(o.counts is not None and o.counts.any() for o in seen):
        findings.warn(f"{fields.count} is 0, or unset, in every sampled record: check --count-field")
    return ads


def lateness(times: Ints) -> Ints:
    """How far each is behind those before it. A median of three keeps one wild time from setting the pace."""
    if not len(times):
        return times
    steady = np.sort(sliding_window_view(np.pad(times, (2, 0), constant_values=0), 3))[:, 1]
    behind: Ints = np.maximum(np.maximum.accumulate(steady) - times, 0)
    return behind


def check_ids_meet(ads: dict[Side, Counter[str]], findings: Findings) -> None:
    """Among millions of ads two samples may share none, so this judges only where ads come round again."""
    impressions, events = (ads.get(side, Counter()) for side in Side)
    come_again = 2 * len(impressions) <= impressions.total() > 0
    if come_again and events.total() >= FEWEST_TO_COMPARE and not events.keys() & impressions.keys():
        findings.warn(
            f"no sampled event is for an ad with a sampled impression ({_examples(events)} against "
            f"{_examples(impressions)}): if the inputs spell ids differently, see --events-ad-field"
        )


def _blame_filters(fields: Fields, samples: Sequence[Sample], formats: Formats, findings: Findings) -> None:
    paths = sorted(dict(fields.filters).keys() - {KAFKA_KEY, KAFKA_TIMESTAMP})
    reader, found = formats(paths), {path: Counter[str]() for path in paths}
    for sample in samples:
        values = sample.records.values
        for path, column in reader.read(values.take(values.lengths >= 0))[0].items():
            found[path].update(
                "missing" if value is None else reprlib.repr(value) for value in Scalars.of(column)
            )
    facts = "".join(f"; {path} is {' or '.join(dict(found[path].most_common(5)))}" for path in paths)
    wanted = ", ".join(map("=".join, fields.filters))
    problem = f"no sampled record passes the filter for {fields.side.name.lower()} ({wanted}){facts}"
    if fields.side is Side.IMPRESSIONS:
        findings.fail(InputError(f"{problem}: check the filter"))
    else:
        findings.warn(f"{problem}: unless events are that rare, check the filter")


def _examples(ads: Counter[str]) -> str:
    keys = (key.split(CAMPAIGN_MARK) for key, _ in ads.most_common(3))
    return ", ".join(" in campaign ".join(map(reprlib.repr, reversed(parts))) for parts in keys)


def _span(seconds: float) -> str:
    """To the nearest minute or hour, once it is many of them."""
    unit = next((unit for unit in (86_400, 3_600, 60) if abs(seconds) >= 3 * unit), 1)
    return spell_duration(round(seconds / unit) * unit)
