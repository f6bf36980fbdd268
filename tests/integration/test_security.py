"""One real broker with a listener for each kind of login, an authorizer, and sessions that expire."""

import argparse
import asyncio
import itertools
import json
import logging
import os
import random
import re
import shlex
import socket
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from io import StringIO

import pytest
import trustme
from aiokafka import AIOKafkaClient
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka import admin as kafka
from cryptography.hazmat.primitives import serialization as keys

from streamproc.cli.main import main
from streamproc.errors import BrokerError, SettingsError
from streamproc.kafka import connection
from streamproc.kafka.connection import check_connection, client_options
from streamproc.kafka.transactions import Transactor
from streamproc.local.broker import LocalKafka, free_ports
from streamproc.local.tether import Tethered
from streamproc.settings.connection import ConnectionSettings
from tests import oracle_rates
from tests.integration.tokens import SESSION_SECONDS, token
from tests.registry.mock_registry import MockRegistry, compile_proto, record

PASSWORD = "pass-wörd, secret"
LISTENERS = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_SSL", "BRIEF": "SASL_PLAINTEXT"}
MODULE = "org.apache.kafka.common.security."
START = 1_767_225_600
STREAMPROC = [sys.executable, "-m", "streamproc"]


class Secured:
    def __init__(self, cluster, folder, ca):
        self.cluster, self.folder, self.ca = cluster, folder, ca
        self.plain = {"bootstrap.servers": cluster.address, "log_level": 0}
        self.admin, self.producer = kafka.AdminClient(self.plain), Producer(self.plain)

    def settings(self, listener, **options):
        files = {key: self.folder / name for key, name in options.items() if key.endswith("_file")}
        return ConnectionSettings(broker=self.cluster.address_of(listener), **options | files)

    def login(self, user):
        """Options for a new user, who may do nothing yet."""
        self.set_password(user, PASSWORD)
        return [
            *("--broker", self.cluster.address_of("SASL"), "--tls-ca-file", self.folder / "ca"),
            *("--sasl-mechanism", "SCRAM-SHA-512", "--sasl-username", user),
            *("--sasl-password-file", self.folder / "password"),
        ]

    def set_password(self, user, password):
        for mechanism in (kafka.ScramMechanism.SCRAM_SHA_256, kafka.ScramMechanism.SCRAM_SHA_512):
            info = kafka.ScramCredentialInfo(mechanism, 4096)
            change = kafka.UserScramCredentialUpsertion(user, info, password.encode())
            finish(self.admin.alter_user_scram_credentials([change]))
        time.sleep(0.3)  # The broker hears of it from its controller.

    def app(self):
        """A new app's name and options, with empty inputs."""
        name = uuid.uuid4().hex[:8]
        finish(self.admin.create_topics([kafka.NewTopic(f"{side}-{name}", 2) for side in ("in", "ev")]))
        topics = ["--impressions-topic", f"in-{name}", "--events-topic", f"ev-{name}"]
        own = ["--app-id", name, "--output-topic", f"out-{name}", "--data-dir", self.folder / name]
        return name, [*topics, *own, "--shards", "1"]

    def feed(self, name, hours, encode=lambda item: json.dumps(item).encode()):
        """Returns the true counts."""
        producer, chance, counts = self.producer, random.Random(hours[0]), {}
        for hour in hours:
            for n in range(120):
                item = {
                    "ad_id": f"ad-{chance.randrange(5)}",
                    "timestamp": (START + hour * 3600 + n * 30) * 1000,
                }
                clicked = chance.random() < 0.3
                for topic in [f"in-{name}"] + [f"ev-{name}"] * clicked:
                    producer.produce(topic, encode(item), partition=n % 2)
                shown, clicks = counts.get(cell := (item["ad_id"], START // 3600 + hour), (0, 0))
                counts[cell] = shown + 1, clicks + clicked
        assert producer.flush(30) == 0
        return counts

    def rows(self, topic):
        if topic not in self.admin.list_topics().topics:
            return []
        consumer = Consumer(
            self.plain | {"group.id": "none", "enable.auto.commit": False, "enable.partition.eof": True}
        )
        consumer.assign([TopicPartition(topic, 0, 0)])
        rows = []
        while (message := consumer.poll(20)) is not None and not message.error():
            rows.append(json.loads(message.value()))
        consumer.close()
        return rows

    def obey(self, report, user, skip=()):
        """Does what the commands in a report of `doctor` would do."""
        parser = argparse.ArgumentParser()
        for option in ("bootstrap-server", "allow-principal", "resource-pattern-type", "partitions"):
            parser.add_argument(f"--{option}")
        for option in ("topic", "group", "transactional-id", "replication-factor"):
            parser.add_argument(f"--{option}")
        for option in ("--config", "--operation"):
            parser.add_argument(option, action="append")
        for option in ("--create", "--add"):
            parser.add_argument(option, action="store_true")
        for line in report.splitlines():
            if line.strip().startswith("kafka-") and not any(word in line for word in skip):
                given = parser.parse_args(shlex.split(line)[1:])
                finish(self._create(given) if given.create else self._allow(given, user))
        time.sleep(0.3)

    def _create(self, given):
        config = dict(pair.split("=") for pair in given.config)
        sizes = int(given.partitions), int(given.replication_factor)
        return self.admin.create_topics([kafka.NewTopic(given.topic, *sizes, config=config)])

    def _allow(self, given, user):
        kind = next(kind for kind in ("topic", "group", "transactional_id") if getattr(given, kind))
        resource = kind.upper(), getattr(given, kind), (given.resource_pattern_type or "literal").upper()
        operations = (operation.replace("Configs", "_configs").upper() for operation in given.operation)
        return self.admin.create_acls(
            [kafka.AclBinding(*resource, f"User:{user}", "*", o, "ALLOW") for o in operations]
        )


def finish(futures):
    return [future.result(30) for future in futures.values()]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, ca = tmp_path_factory.mktemp("secured"), trustme.CA()
    ca.cert_pem.write_to_path(folder / "ca")
    trustme.CA().cert_pem.write_to_path(folder / "other-ca")
    server = ca.issue_cert("127.0.0.1")
    key = keys.load_pem_private_key(server.private_key_pem.bytes(), None)
    for name, lock in {
        "server": keys.NoEncryption(),
        "locked": keys.BestAvailableEncryption(PASSWORD.encode()),
    }.items():
        pem = key.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.PKCS8, lock)
        (folder / name).write_bytes(pem + server.cert_chain_pems[0].bytes())
    client = ca.issue_cert("client")
    client.cert_chain_pems[0].write_to_path(folder / "cert")
    client.private_key_pem.write_to_path(folder / "key")
    ca.issue_cert(
        "client", not_after=datetime(2020, 1, 1, tzinfo=UTC)
    ).private_key_and_cert_chain_pem.write_to_path(folder / "expired")
    for name, secret in {
        "password": PASSWORD,
        "wrong": "wrong secret",
        "token": token(),
        "old": token(life=-60),
    }.items():
        (folder / name).write_text(secret + "\n")
    oauth = MODULE + 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="admin";'
    plain = MODULE + f'plain.PlainLoginModule required user_admin="{PASSWORD}";'
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin",
        "auto.create.topics.enable": "true",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(folder / "server"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(folder / "ca"),
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.plain.sasl.jaas.config": plain,
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": MODULE + "scram.ScramLoginModule required;",
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": MODULE + "scram.ScramLoginModule required;",
        "listener.name.sasl.oauthbearer.sasl.jaas.config": oauth,
        "listener.name.brief.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.brief.oauthbearer.sasl.jaas.config": oauth,
        "listener.name.brief.oauthbearer.connections.max.reauth.ms": str(SESSION_SECONDS * 1000),
    }
    with LocalKafka(properties=properties, listeners=LISTENERS) as cluster:
        secured = Secured(cluster, folder, ca)
        secured.set_password("admin", PASSWORD)
        yield secured


def command(*arguments):
    done = subprocess.run([*STREAMPROC, *map(str, arguments)], capture_output=True, text=True, timeout=120)
    assert "secret" not in done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def doctor(*arguments):
    """In this process, which spares its start."""
    code = 0
    with redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
        try:
            main(["doctor", *map(str, arguments)])
        except SystemExit as end:
            code = end.code
    assert "secret" not in out.getvalue()
    return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())


def assert_right(rows, counts):
    wanted = oracle_rates.rates(counts)
    cells = [
        (row["ad_id"], int(datetime.fromisoformat(row["bucket_start"]).timestamp()) // 3600) for row in rows
    ]
    assert Counter(cells) == Counter(counts.keys())
    for cell, row in zip(cells, rows, strict=True):
        assert (row["impressions"], row["events"]) == counts[cell]
        assert row["rate"] == pytest.approx(wanted[cell][0], rel=oracle_rates.RATE_TOLERANCE)


CA = {"tls_ca_file": "ca"}
USER = CA | {"sasl_username": "admin", "sasl_password_file": "password"}
HOOKS = "tests.integration.tokens:"


@pytest.mark.parametrize(
    ("listener", "options"),
    [
        ("TLS", CA),
        ("MTLS", CA | {"tls_cert_file": "cert", "tls_key_file": "key"}),
        ("MTLS", CA | {"tls_cert_file": "locked", "tls_key_password_file": "password"}),
        ("SASL", USER),
        ("SASL", CA | {"sasl_username": "admin", "sasl_password": PASSWORD}),
        ("SASL", USER | {"sasl_mechanism": "scram-sha-256"}),
        ("SASL", USER | {"sasl_mechanism": "SCRAM-SHA-512"}),
        ("SASL", CA | {"oauth_token_file": "token", "oauth_extension": ("logicalCluster=c-1",)}),
        ("SASL", CA | {"oauth_token_hook": HOOKS + "async_token"}),
    ],
)
def test_every_kind_of_login_reaches_the_cluster_and_no_log(secured, caplog, listener, options):
    async def brokers(settings):
        await check_connection(settings)
        client = AIOKafkaClient(**client_options(settings))
        await client.bootstrap()
        found = (await client.fetch_all_metadata()).brokers()
        await client.close()
        return [f"{broker.host}:{broker.port}" for broker in found]

    caplog.set_level(logging.DEBUG)
    settings = secured.settings(listener, **options)
    assert asyncio.run(brokers(settings)) == [settings.broker]
    assert "MetadataRequest" in caplog.text
    assert not any(secret in caplog.text + repr(settings) for secret in ("secret", "Bearer", "biws"))


@pytest.mark.parametrize(
    ("listener", "options", "words"),
    [
        ("TLS", {}, "if this is its TLS port, set --security-protocol SSL"),
        ("PLAINTEXT", CA, "does not speak TLS"),
        ("TLS", {"tls_ca_file": "other-ca"}, "cannot trust.*--tls-ca-file"),
        ("TLS", {"security_protocol": "SSL"}, "cannot trust.*--tls-ca-file"),
        ("MTLS", CA, "expect a client certificate"),
        ("MTLS", CA | {"tls_cert_file": "expired"}, "refused our certificate"),
        ("SASL", CA, "expects a login"),
        ("TLS", USER, "expects no SASL login"),
        ("SASL", USER | {"sasl_password_file": "wrong"}, "refused the user 'admin' with PLAIN"),
        (
            "SASL",
            USER | {"sasl_password_file": "wrong", "sasl_mechanism": "SCRAM-SHA-512"},
            "refused the user",
        ),
        ("SASL", CA | {"oauth_token_file": "old"}, "refused the token"),
        ("BRIEF", {"sasl_username": "a", "sasl_password": "secret"}, "does not speak TLS"),
        (
            "BRIEF",
            {"sasl_username": "a", "sasl_password": "secret", "security_protocol": "SASL_PLAINTEXT"},
            "does not offer PLAIN",
        ),
    ],
)
def test_a_refused_connection_names_its_cause(secured, listener, options, words):
    with pytest.raises(BrokerError, match=words) as refusal:
        asyncio.run(check_connection(secured.settings(listener, **options)))
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tls_ca_file": "absent"}, "cannot read .*absent"),
        ({"tls_ca_file": "password"}, "holds none in PEM"),
        (CA | {"tls_cert_file": "cert", "tls_key_file": "server"}, "belong together"),
        (CA | {"tls_cert_file": "locked"}, "needs its password"),
        (USER | {"sasl_password_file": "absent"}, "cannot read the secret"),
        (USER | {"sasl_password_file": "key"}, "on one line"),
        (CA | {"oauth_token_file": "password"}, "must give the token alone"),
        (CA | {"oauth_token_hook": HOOKS + "absent"}, "cannot import"),
        (CA | {"oauth_token_hook": HOOKS + "broken_token"}, "failed with RuntimeError"),
    ],
)
def test_credentials_that_cannot_be_had_are_named(secured, options, words):
    with pytest.raises(SettingsError, match=words) as refusal:
        asyncio.run(check_connection(secured.settings("SASL", **options)))
    assert not any(secret in str(refusal.value) for secret in (PASSWORD, "a secret"))


def test_a_certificate_for_another_name_is_refused(secured):
    broker = secured.cluster.address_of("TLS").replace("127.0.0.1", "localhost")
    with pytest.raises(BrokerError, match="Hostname mismatch"):
        asyncio.run(check_connection(ConnectionSettings(broker=broker, tls_ca_file=secured.folder / "ca")))


def test_a_dead_or_silent_broker_is_named_unless_another_answers(secured, monkeypatch):
    """I10"""
    dead = f"127.0.0.1:{next(free_ports())}"
    with socket.create_server(("127.0.0.1", 0)) as server:
        silent = f"127.0.0.1:{server.getsockname()[1]}"
        asyncio.run(
            check_connection(ConnectionSettings(broker=f"{silent}, {dead}, {secured.cluster.address}"))
        )
        monkeypatch.setattr(connection, "ANSWER_SECONDS", 0.2)
        for broker, words in ((dead, "Connection refused"), (silent, "gave no answer")):
            with pytest.raises(BrokerError, match=f"cannot reach Kafka at {broker}: .*{words}"):
                asyncio.run(check_connection(ConnectionSettings(broker=broker)))


@pytest.mark.parametrize(
    ("listener", "options", "option", "stale", "fresh"),
    [
        ("SASL", USER, "sasl_password_file", "wrong", "password"),
        ("SASL", USER | {"sasl_mechanism": "SCRAM-SHA-256"}, "sasl_password_file", "wrong", "password"),
        ("SASL", CA, "oauth_token_file", "old", "token"),
        ("MTLS", CA, "tls_cert_file", "expired", "server"),
        ("TLS", {}, "tls_ca_file", "other-ca", "ca"),
    ],
)
def test_a_replaced_file_is_used_by_a_client_that_exists(secured, listener, options, option, stale, fresh):
    file = secured.folder / "rotated"

    async def connect():
        file.write_bytes((secured.folder / stale).read_bytes())
        client = AIOKafkaClient(**client_options(secured.settings(listener, **options | {option: "rotated"})))
        for _ in ("stale", "missing"):
            with pytest.raises(Exception, match="Unable to bootstrap"):
                await client.bootstrap()
            file.unlink(missing_ok=True)
        file.write_bytes((secured.folder / fresh).read_bytes())
        await client.bootstrap()
        await client.close()
        return len(client.cluster.brokers())

    assert asyncio.run(connect()) == 1


def test_a_wrong_password_is_one_clear_line_and_creates_nothing(secured):
    """I10"""
    before = secured.admin.list_topics().topics.keys()
    done = command("run", *secured.login("typist"), "--sasl-password-file", secured.folder / "wrong")
    [line] = done.stderr.splitlines()
    assert (done.returncode, "refused the user 'typist'" in line) == (BrokerError.exit_code, True)
    assert secured.admin.list_topics().topics.keys() == before


def test_with_the_topics_and_acls_that_doctor_lists_a_locked_cluster_gives_right_rows(secured):
    """O1: the user may create no topic, and has only the listed ACLs."""
    name, app = secured.app()
    options = [*app, *secured.login(name), "--no-create-topics", "--latest-topic", f"latest-{name}"]
    counts = secured.feed(name, range(3))
    first = doctor(*options)
    assert first.returncode
    assert "--operation Create" not in first.stdout

    secured.obey(first.stdout, name, skip=["--group", "--transactional-id", "Delete"])
    failures = [line for line in doctor(*options).stdout.splitlines() if "FAIL" in line]
    assert [line.split()[4:7] for line in failures] == [
        ["Delete", "the", "topic"],
        ["Read", "the", "group"],
        ["Write", "the", "transactional"],
    ]
    refused = command("run", *options)
    assert (refused.returncode, "lists the ACLs needed" in refused.stderr) == (BrokerError.exit_code, True)

    secured.obey(first.stdout, name, skip=["--create"])
    assert doctor(*options).returncode == 0
    assert "WARNING" not in run_until_right(secured, name, [*options, "--idle-after", "1s"], counts)
    assert "these settings fit its state" in doctor(*options).stdout
    assert "was created with --bucket 1h" in doctor(*options, "--bucket", "2h").stderr

    retention = kafka.ConfigEntry("retention.ms", "60000", incremental_operation=kafka.AlterConfigOpType.SET)
    resource = kafka.ConfigResource("topic", f"{name}-counts", incremental_configs=[retention])
    finish(secured.admin.incremental_alter_configs([resource]))
    for done in (doctor(*options), command("run", *options)):
        assert done.returncode == SettingsError.exit_code
        assert "would lose data with retention.ms=60000: set it to -1" in done.stderr


def test_with_prefixed_acls_a_replay_makes_its_own_topics_and_outlasts_a_registry_outage(secured):
    """O1, on Avro and Protobuf."""
    name, app = secured.app()
    with MockRegistry() as registry:
        kind = compile_proto('syntax = "proto3"; message E { string ad_id = 1; int64 timestamp = 2; }').E
        protobuf = registry.protobuf(kind)
        counts = secured.feed(name, [0], registry.avro(record(ad_id="string", timestamp="long")))
        counts |= secured.feed(name, [1], lambda item: protobuf(**item))
        counts |= secured.feed(name, [2])
        options = [*app, *secured.login(name), "--schema-registry", registry.url]
        secured.obey(doctor("--replay", *options).stdout, name, skip=["--create"])
        too_many = doctor("--replay", *options, "--replication-factor", "3")
        assert "see --replication-factor" in too_many.stderr

        registry.failure, registry.gets, log = (503, {}), [], secured.folder / f"{name}.log"
        replay = Tethered([*STREAMPROC, "replay", *options], log)
        try:
            wait_for(lambda: len(registry.gets) > 2, replay, log)
            registry.failure = None
            assert replay.process.wait(90) == 0, log.read_text()
        finally:
            replay.kill()
    assert "HTTP 503" in log.read_text()
    assert_right(secured.rows(f"out-{name}"), counts)


def wait_for(condition, worker, log):
    deadline = time.monotonic() + 90
    while not condition():
        assert worker.running, log.read_text()
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.3)


def run_until_right(secured, name, options, counts, meanwhile=lambda worker, log: None, env=None):
    """Runs one worker until it has published all but the last hour, which stays open. Returns its log."""
    log, pace = secured.folder / f"{name}.log", ["--checkpoint-interval", "50ms", "--settle", "500ms"]
    worker = Tethered([*STREAMPROC, "run", *options, *pace], log, env)
    try:
        meanwhile(worker, log)
        last = max(hour for _, hour in counts)
        closed = {cell: pair for cell, pair in counts.items() if cell[1] < last}
        wait_for(lambda: len(secured.rows(f"out-{name}")) >= len(closed), worker, log)
    finally:
        worker.stop()
    assert_right(secured.rows(f"out-{name}"), closed)
    return log.read_text()


def test_credentials_that_keep_expiring_give_right_rows_with_no_restart(secured):
    """O2: sessions last 3 seconds and commits follow each other closely, so many end in a transaction."""
    name, app = secured.app()
    login = ["--broker", secured.cluster.address_of("BRIEF"), "--security-protocol", "SASL_PLAINTEXT"]
    calls = secured.folder / "token-calls"
    env = os.environ | {"TOKEN_LOG": str(calls), "STREAMPROC_OAUTH_TOKEN_HOOK": HOOKS + "brief_token"}
    counts = secured.feed(name, range(3))

    def keep_feeding(worker, log):
        wait_for(lambda: secured.rows(f"out-{name}"), worker, log)
        calls.write_text("")
        deadline, hours = time.monotonic() + 3 * SESSION_SECONDS, itertools.count(3)
        while time.monotonic() < deadline:
            counts.update(secured.feed(name, [next(hours)]))
            time.sleep(0.5)

    log = run_until_right(
        secured, name, [*app, *login, "--log-level", "debug", "--idle-after", "5s"], counts, keep_feeding, env
    )
    assert len(calls.read_text()) > 10, "the worker had to log in again and again"
    assert "eyJ" not in log
    assert re.search("Could not send .*Txn", log), "a session must have ended inside a transaction"


def test_a_session_that_ends_just_before_the_commit_still_commits_once(secured):
    """O2"""
    name, _ = secured.app()
    hook = {"oauth_token_hook": HOOKS + "async_token", "security_protocol": "SASL_PLAINTEXT"}

    async def commit():
        transactor = Transactor(client_options(secured.settings("BRIEF", **hook)), name)
        await transactor.fence()
        async with transactor.transaction():
            await transactor.send(f"in-{name}", 0, None, b"1")
            await transactor.flush()
            await asyncio.sleep(SESSION_SECONDS + 0.2)
        await transactor.close()

    asyncio.run(commit())
    assert secured.rows(f"in-{name}") == [1]


def test_a_new_schema_while_the_registry_is_down_delays_rows_and_spoils_none(secured):
    name, app = secured.app()
    counts = secured.feed(name, range(3))
    with MockRegistry() as registry:
        avro = registry.avro(record(ad_id="string", timestamp="long"))

        def outage(worker, log):
            wait_for(lambda: secured.rows(f"out-{name}"), worker, log)
            registry.failure = 503, {}
            counts.update(secured.feed(name, [3], avro) | secured.feed(name, [4, 5]))
            wait_for(lambda: len(registry.gets) > 2, worker, log)
            registry.failure = None

        options = [*app, "--broker", secured.cluster.address, "--schema-registry", registry.url]
        options += ["--idle-after", "2s"]  # A partition that waits must not be taken for idle.
        assert "HTTP 503" in run_until_right(secured, name, options, counts, outage)
    assert secured.rows(f"{name}-dead-letters") == []


def test_a_broker_that_advertises_a_dead_address_is_named(secured):
    """As a broker in a container often does. Here a forwarder answers for a port that nobody has."""
    real, dead = secured.cluster.nodes[0].ports["PLAINTEXT"], next(free_ports())

    async def forward(reader, writer):
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", real)
        while request := await reader.read(4096):
            to_broker.write(request)
            size = await from_broker.readexactly(4)
            answer = await from_broker.readexactly(int.from_bytes(size))
            writer.write(size + answer.replace(real.to_bytes(4), dead.to_bytes(4)))
        to_broker.close()

    async def connect():
        async with await asyncio.start_server(forward, "127.0.0.1", 0) as server:
            await check_connection(
                ConnectionSettings(broker=f"127.0.0.1:{server.sockets[0].getsockname()[1]}")
            )

    with pytest.raises(BrokerError, match=f"advertised.listeners.*127.0.0.1:{dead}"):
        asyncio.run(connect())
