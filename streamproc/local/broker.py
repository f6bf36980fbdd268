"""Real Apache Kafka on loopback: one broker or a cluster, which tests can stop, kill and restart."""

import random
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from streamproc.errors import BrokerError, SettingsError
from streamproc.local.java import java_command
from streamproc.local.tether import Tethered

HOST = "127.0.0.1"
CLUSTER_ID = "c3RyZWFtcHJvYy1sb2NhbA"
START_SECONDS = 120

SMALL_BROKER = {
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.num.partitions": "1",
    # Simulated history carries old timestamps, which the default of a week would delete.
    "log.retention.ms": "-1",
    "log.cleaner.dedupe.buffer.size": str(32 << 20),
    "log.index.size.max.bytes": str(1 << 20),
    "num.network.threads": "2",
    "num.io.threads": "4",
    "metadata.max.idle.interval.ms": "0",
    # A killed broker can rejoin only when its old session has ended.
    "broker.heartbeat.interval.ms": "1000",
    "broker.session.timeout.ms": "6000",
}


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
        return True


def free_ports() -> Iterator[int]:
    """Distinct ports below the ephemeral range, so that no client takes one while its server is down."""
    return filter(is_free, random.SystemRandom().sample(range(15_000, 32_000), 500))


class Node:
    """One Kafka process. It keeps its ports and data from one start to the next."""

    def __init__(self, folder: Path, ports: Mapping[str, int], properties: Mapping[str, str]) -> None:
        self.folder = folder
        self.ports = dict(ports)
        self.properties = dict(properties)
        self.log = folder / "kafka.log"
        self._child: Tethered | None = None
        self._log_start = 0

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.running

    @property
    def pid(self) -> int:
        assert self._child is not None, "the node has not been started"
        return self._child.process.pid

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Starts the process, if it is not running, and does not wait for it."""
        if self.running:
            return
        self.kill()
        if taken := [port for port in self.ports.values() if not is_free(port)]:
            raise SettingsError(
                f"cannot listen on {HOST}:{taken[0]}, which may be in use; choose another port"
            )
        java = java_command()
        self.folder.mkdir(parents=True, exist_ok=True)
        config = self.folder / "server.properties"
        config.write_text("".join(f"{name}={_escaped(value)}\n" for name, value in self.properties.items()))
        self._log_start = self.log.stat().st_size if self.log.exists() else 0
        if not (self.folder / "data" / "meta.properties").exists():
            formatter = [*java, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", str(config)]
            self._child = Tethered(formatter, self.log)
            status = self._child.process.wait()
            self.kill()
            if status:
                raise self._failure()
        self._child = Tethered([*java, "kafka.Kafka", config], self.log)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while "Kafka Server started" not in self._output():
            if not self.running or time.monotonic() > deadline:
                self.kill()
                raise self._failure()
            time.sleep(0.05)

    def stop(self) -> None:
        """A clean shutdown."""
        if self._child:
            self._child.stop()

    def kill(self) -> None:
        """A crash: SIGKILL."""
        if self._child:
            self._child.kill()

    def _output(self) -> str:
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def _failure(self) -> BrokerError:
        lines = self._output().splitlines() or ["it said nothing"]
        cause = next((line for line in lines if "Exception" in line), lines[-1])
        return BrokerError(f"the local Kafka did not start: {cause.strip()}")


def _escaped(value: str) -> str:
    """Java reads a properties file as Latin-1, with escapes for UTF-16 code units."""
    units = memoryview(value.encode("utf-16")).cast("H")[1:]
    return "".join(chr(unit) if 32 <= unit < 127 and unit != 92 else f"\\u{unit:04x}" for unit in units)


class LocalKafka:
    """A cluster that runs inside a `with` block, and never outlives this process.

        with LocalKafka(brokers=3) as kafka:
            kafka.nodes[1].kill()
            ...  # clients use kafka.address
            kafka.nodes[1].start()

    `port` is the first broker's, and is a free one by default. Without `data_dir` the data is
    temporary. `properties` are added to each broker's own. `listeners` maps the names of further
    listeners to their security protocols, such as `{"SECURE": "SASL_SSL"}`; see `address_of`.
    """

    def __init__(
        self,
        *,
        brokers: int = 1,
        port: int | None = None,
        data_dir: Path | None = None,
        properties: Mapping[str, str] | None = None,
        listeners: Mapping[str, str] | None = None,
    ) -> None:
        self._temporary = data_dir is None
        self.folder = (data_dir or Path(tempfile.mkdtemp(prefix="streamproc-kafka-"))).absolute()
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        free = (candidate for candidate in free_ports() if candidate != port)
        ports = [{name: next(free) for name in protocols} for _ in range(brokers)]
        if port:
            ports[0]["PLAINTEXT"] = port
        voters = (f"{number}@{HOST}:{own['CONTROLLER']}" for number, own in enumerate(ports, 1))
        replicas = min(brokers, 3)
        shared = SMALL_BROKER | {
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "default.replication.factor": str(replicas),
            "offsets.topic.replication.factor": str(replicas),
            "transaction.state.log.replication.factor": str(replicas),
            "transaction.state.log.min.isr": str(replicas // 2 + 1),
            "min.insync.replicas": str(replicas // 2 + 1),
        }
        self.nodes = []
        for number, own in enumerate(ports, 1):
            folder = self.folder / f"kafka-{number}"
            addresses = ",".join(f"{name}://{HOST}:{listening}" for name, listening in own.items())
            identity = {"node.id": str(number), "log.dirs": str(folder / "data"), "listeners": addresses}
            self.nodes.append(Node(folder, own, {**shared, **identity, **(properties or {})}))

    @property
    def address(self) -> str:
        """What `--broker` takes: `host:port`, with commas between a cluster's brokers."""
        return self.address_of("PLAINTEXT")

    def address_of(self, listener: str) -> str:
        return ",".join(f"{HOST}:{node.ports[listener]}" for node in self.nodes)

    def start(self) -> None:
        """Starts every broker that is not running. None is ready until most of them are up."""
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.wait_until_ready()

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def close(self) -> None:
        if self._temporary:
            self.kill()
            shutil.rmtree(self.folder, ignore_errors=True)
        else:
            self.stop()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
