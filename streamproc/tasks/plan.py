"""What the control topic holds: the plan, which is fixed when an app is created, and tasks' positions."""

from collections.abc import Mapping
from typing import Any

import msgspec

from streamproc.errors import SettingsError, StateError
from streamproc.estimate.fleet import ESTIMATORS
from streamproc.settings.base import spell_duration
from streamproc.settings.estimator import EstimatorSettings
from streamproc.settings.records import Fields, Side
from streamproc.settings.worker import WorkerSettings
from streamproc.state.format import FORMAT, check_format

ALL_TIME = 2**62


class Plan(msgspec.Struct):
    instance: str
    """Tells this app from an earlier one with the same id, whose state a disk may still hold."""
    created: float
    settings: dict[str, str]
    """Those that may not change, by option."""
    output_topic: str
    """The first one, which a replay must keep away from."""
    first_bucket: int
    starts: dict[int, int]
    """The first offset of each source."""
    stop_bucket: int = ALL_TIME
    ends: dict[int, int] | None = None
    """Where a replay stops reading each source. None for `run`."""
    format: int = FORMAT

    @property
    def is_replay(self) -> bool:
        return self.ends is not None

    def check(self, settings: WorkerSettings) -> None:
        """Refuse a change of settings that the stored state cannot follow."""
        for option, now in fixed_settings(settings, self.is_replay).items():
            then = self.settings.get(option, now)
            same_state = option == "--estimator" and ESTIMATORS.get(then) is ESTIMATORS[now]
            if then != now and (self.is_replay or not same_state):
                way = (
                    "a new --output-topic"
                    if self.is_replay
                    else "a new --app-id, with --seed-counts and --from"
                )
                raise SettingsError(
                    f"app {settings.app_id} was created with {option} {then}, and cannot go on with {now}: "
                    f"change it back, or start afresh with {way}"
                )


class Position(msgspec.Struct):
    """Where a task resumes. It is committed with the task's work, and outlives the group's offsets."""

    next: int
    serial: int = 0
    """A shard's number of checkpoints, which its manifest must match."""
    done: bool = False


def read_plan(stored: bytes) -> Plan:
    try:
        fields = msgspec.json.decode(stored, type=dict[str, Any])
        check_format(fields.get("format"))
        return msgspec.convert(fields, Plan, str_keys=True)
    except ValueError as error:
        raise StateError(
            f"the app's control topic holds no plan of ours ({error}): use another --app-id"
        ) from None


def inputs(settings: WorkerSettings) -> Mapping[str, list[Fields]]:
    """Each input topic, in the order that numbers sources, with the inputs that it carries."""
    topics: dict[str, list[Fields]] = {}
    for side, topic in zip(Side, (settings.impressions_topic, settings.events_topic), strict=True):
        topics.setdefault(topic, []).append(settings.fields(side))
    return topics


def fixed_settings(settings: WorkerSettings, replay: bool) -> dict[str, str]:
    impressions, events = map(settings.fields, Side)
    fixed: dict[str, object] = {
        "bucket": spell_duration(settings.bucket),
        "shards": settings.shards,
        "impressions_topic": settings.impressions_topic,
        "events_topic": settings.events_topic,
        "estimator": settings.estimator,
        "ad_field": f"given {len(impressions.ad)} time(s)",
        "campaign_field": "set" if settings.has_campaigns else "unset",
        "impressions_sample_rate": impressions.sample_rate,
        "events_sample_rate": events.sample_rate,
    }
    if replay:
        # One replay is one computation: resuming it must not mix two.
        names = (*EstimatorSettings.model_fields, "from_", "until", "expire_after", "dedupe_window")
        fixed |= {name: getattr(settings, name) for name in names}
    return {"--" + name.rstrip("_").replace("_", "-"): str(value) for name, value in fixed.items()}
