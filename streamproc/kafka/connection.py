"""What every client that we open is given, and a first connection that says why it fails."""

import asyncio
import os
import socket
import ssl
from collections.abc import Iterable
from typing import Any

from aiokafka import errors
from aiokafka.conn import get_ip_port_afi
from aiokafka.protocol.metadata import MetadataRequest

from streamproc.errors import BrokerError, SettingsError
from streamproc.kafka.credentials import CredentialsError, RotatingContext, Tokens, password_source
from streamproc.kafka.private.login import create_conn
from streamproc.settings.connection import ConnectionSettings

ANSWER_SECONDS = 6


def client_options(settings: ConnectionSettings) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client."""
    options: dict[str, Any] = {
        "bootstrap_servers": settings.addresses,
        "client_id": "streamproc",
        "security_protocol": settings.protocol,
    }
    if settings.protocol.endswith("SSL"):
        options["ssl_context"] = RotatingContext.of(settings)
    if settings.mechanism:
        options["sasl_mechanism"] = settings.mechanism
        if settings.mechanism == "OAUTHBEARER":
            options["sasl_oauth_token_provider"] = Tokens(settings)
        else:
            options["sasl_plain_username"] = settings.sasl_username
            options["sasl_plain_password"] = password_source(settings)
    return options


async def check_connection(settings: ConnectionSettings) -> None:
    """Raises unless one of the given brokers answers, and one of those that it names.

    aiokafka's own start says "unable to bootstrap" whatever the cause, and waits 40 seconds for it.
    """
    named = await _ask_any(settings, [get_ip_port_afi(address)[:2] for address in settings.addresses])
    try:
        await _ask_any(settings, named)
    except BrokerError as error:
        raise BrokerError(
            f"{settings.broker} answers, but sends clients to an address that fails "
            f"(see the broker's advertised.listeners): {error}"
        ) from None


async def _ask_any(settings: ConnectionSettings, brokers: Iterable[tuple[str, int]]) -> list[tuple[str, int]]:
    """The first answer, or else the failure that says most."""
    asking = [asyncio.create_task(_ask(settings, *broker)) for broker in brokers]
    failures = []
    try:
        for answer in asyncio.as_completed(asking):
            try:
                return await answer
            except BrokerError as failure:
                failures.append(failure)
    finally:
        for task in asking:
            task.cancel()
        await asyncio.gather(*asking, return_exceptions=True)
    raise min(failures, key=lambda failure: isinstance(failure, _UnreachableError))


class _UnreachableError(BrokerError):
    """It says less than a broker's refusal does."""


async def _ask(settings: ConnectionSettings, host: str, port: int) -> list[tuple[str, int]]:
    """The addresses of the cluster's brokers. A missing login shows only on a request."""
    options = client_options(settings)
    del options["bootstrap_servers"]
    connection = None
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            connection = await create_conn(host, port, **options)
            metadata = await connection.send(MetadataRequest([]))
    except CredentialsError as error:
        raise SettingsError(error.args[0]) from None
    except (OSError, ValueError, errors.KafkaError) as error:
        raise _explained(error, settings, f"Kafka at {host}:{port}", connection is not None) from None
    finally:
        if connection:
            connection.close()
    if not metadata.brokers:
        raise _UnreachableError(f"Kafka at {host}:{port} names no broker; wait until it has started")
    return [(broker[1], broker[2]) for broker in metadata.brokers]


def _explained(error: Exception, settings: ConnectionSettings, kafka: str, greeted: bool) -> BrokerError:
    match error:
        case TimeoutError():
            waited = "it, or the token hook," if settings.oauth_token_hook else "it"
            return _UnreachableError(
                f"cannot reach {kafka}: {waited} gave no answer in {ANSWER_SECONDS} seconds; "
                "check --broker and any firewall"
            )
        case ssl.SSLCertVerificationError():
            problem = (
                f"has a certificate that we cannot trust ({error.verify_message.rstrip('.')}); "
                "give its CA with --tls-ca-file, and use a host name that the certificate has"
            )
        case errors.UnsupportedSaslMechanismError():
            problem = f"does not offer {settings.mechanism}; choose another --sasl-mechanism"
        case errors.IllegalSaslStateError():
            problem = "expects no SASL login on this port; leave the login out, or use its SASL port"
        case errors.SaslAuthenticationFailed() if settings.mechanism != "OAUTHBEARER":
            problem = (
                f"refused the user {settings.sasl_username!r} with {settings.mechanism}; "
                "check --sasl-username, the password and --sasl-mechanism"
            )
        case errors.SaslAuthenticationFailed():
            problem = "refused the token; check its expiry, audience and permissions"
        case ssl.SSLError() | ConnectionResetError() | BrokenPipeError() | errors.KafkaConnectionError():
            problem = _why_closed(error, settings, greeted)
        case OSError():
            cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
            return _UnreachableError(
                f"cannot reach {kafka}: {cause if error.errno else 'no address of it takes connections'}; "
                "check --broker, and that Kafka is running"
            )
        case _:
            problem = f"gave an answer that we cannot use ({type(error).__name__}); check --broker"
    return BrokerError(f"{kafka} {problem}")


def _why_closed(error: Exception, settings: ConnectionSettings, greeted: bool) -> str:
    """A broker hangs up without a word, so the step at which it did must tell the cause."""
    if greeted:
        return "expects a login; set --sasl-mechanism, with --sasl-username and a password, or a token"
    if not settings.protocol.endswith("SSL"):
        wanted = settings.protocol.replace("PLAINTEXT", "SSL")
        return f"hung up; if this is its TLS port, set --security-protocol {wanted}, or else check --broker"
    if isinstance(error, errors.KafkaConnectionError) or "ALERT" in (getattr(error, "reason", None) or ""):
        if settings.tls_cert_file:
            return f"refused our certificate {settings.tls_cert_file}; check its expiry and who signed it"
        return "hung up, and may expect a client certificate; set --tls-cert-file and --tls-key-file"
    wanted = settings.protocol.replace("SSL", "PLAINTEXT")
    return f"does not speak TLS on this port; use its TLS port, or set --security-protocol {wanted}"
