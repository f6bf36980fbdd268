"""Apache's own Kafka image, through testcontainers."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec

from streamproc.local.broker import HOST, SMALL_BROKER, START_SECONDS, free_ports
from streamproc.local.java import KAFKA_VERSION

IMAGE = f"apache/kafka:{KAFKA_VERSION}"


def docker_answers() -> bool:
    if not find_spec("testcontainers"):
        return False
    from docker.errors import DockerException  # type: ignore[import-untyped]
    from testcontainers.core.docker_client import DockerClient

    try:
        with closing(DockerClient(timeout=5).client) as client:
            return bool(client.ping())
    except (DockerException, OSError):
        return False


@contextmanager
def kafka_container() -> Iterator[str]:
    """Runs the image and gives its address. The port is chosen first, since Kafka must advertise it."""
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    port = next(free_ports())
    properties = SMALL_BROKER | {
        "node.id": "1",
        "process.roles": "broker,controller",
        "listeners": f"OUTSIDE://:9092,CONTROLLER://{HOST}:9093,INSIDE://{HOST}:9094",
        "advertised.listeners": f"OUTSIDE://{HOST}:{port},INSIDE://{HOST}:9094",
        "listener.security.protocol.map": "OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT",
        "inter.broker.listener.name": "INSIDE",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{HOST}:9093",
        "offsets.topic.replication.factor": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
    }
    variables = {"KAFKA_" + name.upper().replace(".", "_"): value for name, value in properties.items()}
    container = DockerContainer(IMAGE, env=variables)
    # with_bind_ports takes no address, and would publish on every interface.
    container.ports["9092/tcp"] = (HOST, port)  # type: ignore[assignment]
    container.waiting_for(LogMessageWaitStrategy("Kafka Server started").with_startup_timeout(START_SECONDS))
    with container:
        yield f"{HOST}:{port}"
