"""An app's topics: their names, the settings that they need, and whether they have them."""

import difflib
import hashlib
from typing import NamedTuple, Self

from streamproc.decode.codecs import MAX_BATCH_BYTES
from streamproc.errors import BrokerError, SettingsError
from streamproc.publish.routing import Destination
from streamproc.settings.worker import WorkerSettings

PLAN, POSITIONS = 0, 1
"""The control topic's partitions. They are apart so that an open transaction cannot hide the plan."""

MESSAGE_BYTES, SMALLEST_MESSAGE_BYTES = 1 << 20, 16 << 10
_SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": "3600000"}
_NO_LOSS = {"unclean.leader.election.enable": "false"}
_COMPACTED = {"cleanup.policy": "compact"}


class Topic(NamedTuple):
    name: str
    partitions: int
    internal: bool
    """Then the number of partitions is fixed."""
    required: dict[str, str]
    """With any other values it could lose data."""
    advised: dict[str, str]

    def config(self, replicas: int) -> dict[str, str]:
        """What to create it with."""
        return self.advised | self.required | ({"min.insync.replicas": "2"} if replicas > 2 else {})

    @property
    def dispensable(self) -> set[str]:
        """What may be left to a cluster that does not let us set it. `check` sees to unclean elections."""
        return {*self.advised, *_NO_LOSS}


class Names(NamedTuple):
    """`group` starts with the app id, and each internal topic and transactional id with `group`."""

    group: str
    control: str
    counts: str
    changelog: str
    dead_letters: str

    @classmethod
    def of(cls, settings: WorkerSettings, replay: bool) -> Self:
        group = settings.app_id
        if replay:
            # A replay may be given production's app id, and must share nothing with it.
            group += "-replay-" + hashlib.sha256(settings.output_topic.encode()).hexdigest()[:8]
        dead_letters = settings.dead_letter_topic or f"{group}-dead-letters"
        return cls(group, f"{group}-control", f"{group}-counts", f"{group}-state-changelog", dead_letters)

    def transactional_id(self, task: str) -> str:
        return f"{self.group}/{task}"


def needed(settings: WorkerSettings, names: Names) -> list[Topic]:
    shards = settings.shards
    kept = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
    # Transaction markers stay for delete.retention.ms, and every rebalance reads through them.
    brief = {"segment.ms": "600000", "delete.retention.ms": "60000"}
    # Each broker compacts on its own. One that is down for longer never hears of a deleted page, or of how a
    # transaction ended, and then serves a changelog that does not match its manifest.
    tombstones = {"delete.retention.ms": str(7 * 86_400_000)}
    letters = {
        "retention.ms": str(30 * 86_400_000),
        "max.message.bytes": str(MAX_BATCH_BYTES + MESSAGE_BYTES),
    }
    return [
        Topic(names.control, 2, True, _COMPACTED | _NO_LOSS, _SEGMENTS | brief),
        Topic(names.counts, shards, True, kept | _NO_LOSS, _SEGMENTS),
        Topic(names.changelog, shards, True, _COMPACTED | _NO_LOSS, _SEGMENTS | tombstones),
        Topic(settings.output_topic, shards, False, {}, {"cleanup.policy": "delete"}),
        Topic(names.dead_letters, 1, False, {"cleanup.policy": "delete"}, letters),
        *(
            [Topic(settings.latest_topic, shards, False, _COMPACTED, _SEGMENTS)]
            if settings.latest_topic
            else []
        ),
    ]


def require_inputs(settings: WorkerSettings, widths: dict[str, int]) -> None:
    for option in ("impressions", "events"):
        if (topic := getattr(settings, f"{option}_topic")) not in widths:
            hint = "".join(
                f" (is {close} meant?)" for close in difflib.get_close_matches(topic, widths, 1, 0.8)
            )
            raise SettingsError(
                f"the topic {topic} does not exist, or we may not see it{hint}: check --{option}-topic"
            )


def check(topic: Topic, partitions: int, config: dict[str, str]) -> Destination:
    """Refuses a topic that could lose data; otherwise, how to write to it."""
    if topic.internal and partitions != topic.partitions:
        raise SettingsError(
            f"the topic {topic.name} has {partitions} partitions and needs {topic.partitions}: "
            "check --shards, or use a new --app-id"
        )
    for key, value in topic.required.items():
        if topic.internal and not config:
            raise BrokerError(
                f"cannot check the settings of the topic {topic.name}: allow DescribeConfigs on it"
            )
        if config.get(key, value) != value:
            raise SettingsError(
                f"the topic {topic.name} would lose data with {key}={config[key]}: set it to {value}"
            )
    limit = int(config.get("max.message.bytes", MESSAGE_BYTES))
    if limit < SMALLEST_MESSAGE_BYTES and topic.internal:
        raise SettingsError(
            f"the topic {topic.name} needs max.message.bytes of {SMALLEST_MESSAGE_BYTES} or more"
        )
    # The rest is for headers, and for data that grows when it is compressed.
    batch_bytes = min(limit, MESSAGE_BYTES) * 7 // 8
    # A broker that compresses anew holds its own result to the limit.
    return Destination(
        topic.name, partitions, batch_bytes, config.get("compression.type") in ("producer", "lz4")
    )
