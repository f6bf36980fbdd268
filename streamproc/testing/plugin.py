"""The pytest plugin. Every pytest run beside streamproc loads it, so it imports what it needs late."""

import threading
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from streamproc.testing.replay import Inputs


class SharedBroker:
    """The run's one broker, started when a test first asks for it."""

    def __init__(self, choice: str) -> None:
        self._choice = choice
        self._lock = threading.Lock()
        self.cleanup = ExitStack()

    @cached_property
    def in_docker(self) -> bool:
        from streamproc.testing.container import docker_answers

        return docker_answers() if self._choice == "auto" else self._choice == "docker"

    def outcome(self) -> tuple[str, str]:
        """The broker's address, or else why it did not start."""
        with self._lock:
            return self._started

    @cached_property
    def _started(self) -> tuple[str, str]:
        from streamproc.local.broker import LocalKafka
        from streamproc.testing.container import kafka_container

        try:
            if self.in_docker:
                return self.cleanup.enter_context(kafka_container()), ""
            return self.cleanup.enter_context(LocalKafka()).address, ""
        except Exception as error:
            return "", f"Kafka did not start: {type(error).__name__}: {error}"


BROKER = pytest.StashKey[SharedBroker]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("streamproc").addoption(
        "--streamproc-kafka",
        choices=("auto", "docker", "local"),
        default="auto",
        help="where the kafka_broker fixture runs Kafka; auto takes Docker if it answers",
    )


def pytest_configure(config: pytest.Config) -> None:
    broker = config.stash[BROKER] = SharedBroker(config.getoption("streamproc_kafka"))
    config.add_cleanup(broker.cleanup.close)


def pytest_report_header(config: pytest.Config) -> str:
    from streamproc.local.java import KAFKA_VERSION
    from streamproc.testing.container import IMAGE

    in_docker = config.stash[BROKER].in_docker
    return f"kafka_broker: {IMAGE} in Docker" if in_docker else f"kafka_broker: local Kafka {KAFKA_VERSION}"


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Under pytest-xdist the controller owns the broker, since it outlives every worker."""
    channel = node.workerinput["streamproc_kafka"] = node.gateway.newchannel()
    channel.setcallback(lambda _: channel.send(node.config.stash[BROKER].outcome()))


@pytest.fixture(scope="session")
def kafka_broker(pytestconfig: pytest.Config) -> str:
    """`host:port` of a real Kafka. All tests share it, so each should name its own topics."""
    if channel := getattr(pytestconfig, "workerinput", {}).get("streamproc_kafka"):
        channel.send("start")
        address, problem = channel.receive()
    else:
        address, problem = pytestconfig.stash[BROKER].outcome()
    if problem:
        pytest.fail(problem, pytrace=False)
    return str(address)


@pytest.fixture
def streamproc_inputs(kafka_broker: str, tmp_path: Path) -> "Inputs":
    """Fresh impressions and events topics, whose `replay()` gives streamproc's rows and dead letters."""
    from streamproc.testing.replay import Inputs

    return Inputs(kafka_broker, tmp_path)
