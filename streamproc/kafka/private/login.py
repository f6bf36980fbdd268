"""Mends aiokafka's login: a password can change, a refused token is noticed, and neither is logged.

A client keeps the password that it was made with, and hands it to `aiokafka.client.create_conn` for each
connection. We replace that function with one that also takes a function for the password.
"""

import logging
from typing import Any

import aiokafka.client
import aiokafka.conn
from aiokafka.errors import SaslAuthenticationFailed


async def create_conn(host: str, port: int, *, sasl_plain_password: Any = None, **options: Any) -> Any:
    password = sasl_plain_password() if callable(sasl_plain_password) else sasl_plain_password
    return await aiokafka.conn.create_conn(host, port, sasl_plain_password=password, **options)


class _OAuthAuthenticator(aiokafka.conn.OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        """A broker refuses a token by a challenge with no error code, which aiokafka takes for a yes."""
        if payload:
            raise SaslAuthenticationFailed("the broker refused the token")
        return await super().step(payload)


def _is_no_login(record: logging.LogRecord) -> bool:
    """At the debug level aiokafka logs every request in full, the password or token too."""
    return not any(type(part).__name__.startswith("SaslAuthenticate") for part in record.args or ())


aiokafka.client.create_conn = create_conn
aiokafka.conn.OAuthAuthenticator = _OAuthAuthenticator
logging.getLogger("aiokafka.conn").addFilter(_is_no_login)
