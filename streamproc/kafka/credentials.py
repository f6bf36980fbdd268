"""Certificates, passwords and tokens, each fetched anew for a connection, so that they can be rotated."""

import asyncio
import inspect
import pkgutil
import re
import ssl
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Self

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from streamproc.errors import SettingsError
from streamproc.settings.connection import ConnectionSettings
from streamproc.settings.secrets import read_secret
from streamproc.settings.tls import tls_context

HOOK_SECONDS = 10


class CredentialsError(KafkaConnectionError):  # type: ignore[misc]
    """To aiokafka a failed connection, which it tries again. Any other error would end its tasks."""


def _for_connection(fetch: Callable[[], Any]) -> Any:
    try:
        return fetch()
    except SettingsError as error:
        raise CredentialsError(str(error)) from None


def password_source(settings: ConnectionSettings) -> Callable[[], str]:
    return lambda: _for_connection(lambda: read_secret(settings.sasl_password, settings.sasl_password_file))


class RotatingContext(ssl.SSLContext):
    """Stands in for a context made from the files as they are now. asyncio calls only `wrap_bio`."""

    _settings: ConnectionSettings

    @classmethod
    def of(cls, settings: ConnectionSettings) -> Self:
        context = cls(ssl.PROTOCOL_TLS_CLIENT)
        context._settings = settings
        context._current()
        return context

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        current: ssl.SSLContext = _for_connection(self._current)
        return current.wrap_bio(*arguments, **options)

    def _current(self) -> ssl.SSLContext:
        settings = self._settings
        files = (settings.tls_ca_file, settings.tls_cert_file, settings.tls_key_file)
        password = read_secret(settings.tls_key_password, settings.tls_key_password_file)
        try:
            contents = tuple(file.read_bytes() for file in files if file)
        except OSError as error:
            raise SettingsError(f"cannot read {error.filename}: {error.strerror}") from None
        return _cached_context(contents, *files, password)


@lru_cache(maxsize=4)
def _cached_context(_contents: tuple[bytes, ...], *arguments: Any) -> ssl.SSLContext:
    """Loading the system's certificates is too slow to repeat for each connection."""
    return tls_context(*arguments)


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: ConnectionSettings) -> None:
        self._settings = settings
        self._source = str(settings.oauth_token_file or f"--oauth-token-hook {settings.oauth_token_hook}")
        self._hook = None
        if settings.oauth_token_hook:
            try:
                self._hook = pkgutil.resolve_name(settings.oauth_token_hook)
            except Exception as error:
                detail = error if isinstance(error, ImportError | AttributeError) else type(error).__name__
                raise SettingsError(
                    f"cannot import {self._source}: {detail}; is its folder on PYTHONPATH?"
                ) from None

    async def token(self) -> str:
        if self._hook is None:
            token = _for_connection(lambda: read_secret(None, self._settings.oauth_token_file))
        else:
            token = await self._call(self._hook)
        if not (isinstance(token, str) and re.fullmatch(r"[\w.~+/-]+=*", token.strip(), re.ASCII)):
            raise CredentialsError(f"{self._source} must give the token alone, as text")
        return token.strip()

    def extensions(self) -> dict[str, str]:
        return dict(pair.partition("=")[::2] for pair in self._settings.oauth_extension)

    async def _call(self, hook: Callable[[], Any]) -> Any:
        try:
            async with asyncio.timeout(HOOK_SECONDS):
                result = await asyncio.to_thread(hook)
                result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            # Its message may quote a secret, so only its kind is shown.
            raise CredentialsError(
                f"{self._source} failed with {type(error).__name__}; call it by hand to see why"
            ) from None
        # Signers, as MSK's, return the token with its expiry.
        return result[0] if isinstance(result, tuple) and result else result
