"""How to reach the cluster."""

from streamproc.settings.base import Settings


class ConnectionSettings(Settings, title="Connection"):
    broker: str = "localhost:9092"
    """Kafka's address as host:port, or several with commas between."""
