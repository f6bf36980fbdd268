"""Lets a password change under a running aiokafka client, and keeps it out of aiokafka's log.

A client keeps the password that it was made with, and hands it to `aiokafka.client.create_conn` for each
connection. We replace that function with one that also takes a function for the password.
"""

import logging
from typing import Any

import aiokafka.client
import aiokafka.conn


async def create_conn(host: str, port: int, *, sasl_plain_password: Any = None, **options: Any) -> Any:
    password = sasl_plain_password() if callable(sasl_plain_password) else sasl_plain_password
    return await aiokafka.conn.create_conn(host, port, sasl_plain_password=password, **options)


def _is_no_login(record: logging.LogRecord) -> bool:
    """At the debug level aiokafka logs every request in full, the password or token too."""
    return not any(type(part).__name__.startswith("SaslAuthenticate") for part in record.args or ())


aiokafka.client.create_conn = create_conn
logging.getLogger("aiokafka.conn").addFilter(_is_no_login)
