"""The topics and ACLs that an app needs: whether it has them, and the commands that give them."""

from collections.abc import Iterator
from typing import NamedTuple

from streamproc.errors import BrokerError, SettingsError
from streamproc.inspect.doctor.findings import Findings
from streamproc.kafka import topics
from streamproc.kafka.admin import Admin
from streamproc.kafka.private.rights import Rights, TopicRights
from streamproc.kafka.topics import Topic
from streamproc.tasks.plan import inputs
from streamproc.worker.setup import Job

_KAFKAS_OWN = {
    "__transaction_state": "transaction.state.log.replication.factor",
    "__consumer_offsets": "offsets.topic.replication.factor",
}


class Acl(NamedTuple):
    resource: str
    name: str
    prefixed: bool
    operations: tuple[str, ...]

    def covers(self, topic: str) -> bool:
        return self.resource == "topic" and (
            topic.startswith(self.name) if self.prefixed else topic == self.name
        )


def needed_acls(job: Job, widths: dict[str, int]) -> list[Acl]:
    settings, names = job.settings, job.names

    def writing(*covered: str) -> tuple[str, ...]:
        must_create = settings.create_topics and not widths.keys() >= set(covered)
        return ("Write", "DescribeConfigs", "Create") if must_create else ("Write", "DescribeConfigs")

    others = [topic for topic in (settings.latest_topic, settings.dead_letter_topic) if topic]
    own = {topic.name for topic in topics.needed(settings, names)} - {settings.output_topic, *others}
    return [
        *(Acl("topic", topic, False, ("Read", "DescribeConfigs")) for topic in inputs(settings)),
        # The status page and `explain` read an ad's history from it.
        Acl("topic", settings.output_topic, False, ("Read", *writing(settings.output_topic))),
        *(Acl("topic", topic, False, writing(topic)) for topic in others),
        Acl("topic", f"{settings.app_id}-", True, ("Read", *writing(*own))),
        Acl("topic", names.counts, False, ("Delete",)),
        Acl("group", settings.app_id, True, ("Read",)),
        Acl("transactional-id", settings.app_id, True, ("Write",)),
    ]


async def check_rights(
    job: Job, rights: Rights, widths: dict[str, int], findings: Findings
) -> dict[str, TopicRights]:
    names, acls, before = job.names, needed_acls(job, widths), len(findings.failures)
    internal = {topic.name: topic.internal for topic in topics.needed(job.settings, names)}
    found = await rights.topics([*inputs(job.settings), *internal])

    def lacks(what: str) -> None:
        findings.fail(BrokerError(f"we may not {what}: add the ACLs below"))

    for topic in (*inputs(job.settings), *internal):
        if (allowed := found[topic].allowed) is None:
            findings.warn(
                f"the broker does not say what we may do with the topic {topic}: compare the ACLs below"
            )
            continue
        # Creation is tried out with the topics.
        missing = {op for acl in acls if acl.covers(topic) for op in acl.operations} - allowed - {"Create"}
        if topic not in inputs(job.settings) and not internal[topic] and "Read" in missing:
            missing.remove("Read")
            if topic == job.settings.output_topic and not missing:
                findings.warn(f"we may not Read the topic {topic}, so an ad's history cannot be shown")
        if missing == {"DescribeConfigs"} and not internal.get(topic):
            findings.warn(f"we may not DescribeConfigs the topic {topic}, so its settings go unchecked")
        elif missing:
            lacks(f"{', '.join(sorted(missing))} the topic {topic}")
    if not await rights.may_join(names.group):
        lacks(f"Read the group {names.group}")
    if not await rights.may_transact(names.transactional_id("doctor")):
        lacks(f"Write the transactional ids that start with {names.group}")
    if len(findings.failures) == before:
        findings.ok("we may read the inputs, write our own topics, join the group and use transactions")
    return found


async def check_cluster(rights: Rights, widths: dict[str, int]) -> None:
    """A small cluster with Kafka's defaults seems well until a client needs a group or a transaction."""
    if unmade := [setting for topic, setting in _KAFKAS_OWN.items() if topic not in widths]:
        for setting, replicas in (await rights.broker_settings(unmade)).items():
            if int(replicas) > len(rights.brokers):
                raise BrokerError(
                    f"the brokers have {setting}={replicas}, and there are only {len(rights.brokers)}: lower "
                    "it, and transaction.state.log.min.isr with it, or add brokers"
                )


async def check_topics(
    job: Job,
    admin: Admin,
    widths: dict[str, int],
    found: dict[str, TopicRights],
    replicas: int,
    findings: Findings,
) -> list[Topic]:
    """Returns those that are missing."""
    settings, needed = job.settings, topics.needed(job.settings, job.names)
    configs = await admin.configs(topic.name for topic in needed if topic.name in widths)
    for topic in needed:
        with findings.checking():
            if topic.name in widths:
                topics.check(topic, widths[topic.name], configs[topic.name])
                require_leaders(topic.name, found[topic.name])
                has = found[topic.name].replicas
                findings.ok(f"{topic.name} has {widths[topic.name]} partition(s) and {has} replica(s)")
                if has < replicas:
                    findings.warn(
                        f"{topic.name} has fewer than {replicas} replicas: add some, to outlive a broker"
                    )
            elif settings.create_topics:
                await admin.create([topic], replicas, validate_only=True)
                findings.ok(f"{topic.name} will be created")
            else:
                raise SettingsError(
                    f"the topic {topic.name} is missing, or we may not see it: create it as below"
                )
    return [topic for topic in needed if topic.name not in widths]


def require_leaders(topic: str, rights: TopicRights) -> None:
    if rights.leaderless:
        raise BrokerError(
            f"partition {rights.leaderless[0]} of {topic} has no leader: bring its brokers back"
        )


def topic_commands(missing: list[Topic], replicas: int) -> Iterator[str]:
    for topic in missing:
        yield (
            f'kafka-topics.sh --bootstrap-server "$BROKER" --create --topic {topic.name} '
            f"--partitions {topic.partitions} --replication-factor {replicas}"
            + "".join(f" --config {key}={value}" for key, value in topic.config(replicas).items())
        )


def acl_commands(acls: list[Acl]) -> Iterator[str]:
    for acl in acls:
        yield (
            f'kafka-acls.sh --bootstrap-server "$BROKER" --add --allow-principal "$PRINCIPAL" '
            f"--{acl.resource} {acl.name}"
            + " --resource-pattern-type prefixed" * acl.prefixed
            + "".join(f" --operation {operation}" for operation in acl.operations)
        )
