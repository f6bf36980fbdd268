"""What every client that we open is given."""

from typing import Any

from streamproc.settings.connection import ConnectionSettings


def client_options(settings: ConnectionSettings) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client."""
    return {"bootstrap_servers": settings.broker.split(","), "client_id": "streamproc"}
