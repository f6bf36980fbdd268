"""Fetches schemas from the registry, which is only ever read.

A fetch runs in a thread of its own and outlives the caller's wait. So no stalled name lookup or socket
holds the worker up, and a registry that is merely slow still gets its answer in.
"""

import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple
from urllib.parse import quote

import msgspec
import urllib3

from streamproc.decode.decoder import TryLater
from streamproc.errors import SettingsError
from streamproc.settings.registry import RegistrySettings
from streamproc.settings.secrets import read_secret
from streamproc.settings.tls import tls_context

REQUEST_SECONDS = 10
REST_SECONDS = 1
"""After a failure, the registry is left alone for this long."""
LAG_SECONDS, LAG_PERIOD = 3, 60
"""A replica may lag, so "no such schema" is doubted for a while; but rarely, or garbage would stall us."""
_NO_SUCH_SCHEMA = 40403
_LARGEST_ID = 2**31 - 1
"""Ids are Java's `int`. For a larger one the registry gives a bare 404, which we would wait on for ever."""
_CONTEXT = re.compile(r":\.[^:]*:")


class Schema(NamedTuple):
    kind: str
    text: str
    imports: dict[str, str]
    """All that it refers to, by name. Each comes after what it refers to itself."""


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename={"kind": "schemaType"}):
    schema: str | None = None
    kind: str | None = None
    references: list[_Reference] | None = None
    error_code: int | None = None


class Registry:
    """For one thread at a time."""

    def __init__(self, settings: RegistrySettings, clock: Callable[[], float] = time.monotonic) -> None:
        self._settings, self._clock, self._urls = settings, clock, settings.registry_urls
        self._schemas: dict[int, Schema] = {}
        self._fetches: dict[int, Future[Schema | None]] = {}
        self._failed_at, self._failure = -float("inf"), ""
        self._doubted_at = -float("inf")
        self._pool: urllib3.PoolManager | None = self._new_pool()
        self._headers()

    def schema(self, number: int, wait: float) -> Schema | None:
        """None if the registry says that there is none. Raises TryLater if it has not said."""
        if number in self._schemas:
            return self._schemas[number]
        if number > _LARGEST_ID:
            return None
        if number not in self._fetches:
            if self._clock() < self._failed_at + REST_SECONDS:
                raise TryLater(self._failure)
            self._fetches[number] = Future()
            threading.Thread(target=self._settle, args=(self._fetches[number], number), daemon=True).start()
        try:
            failure = self._fetches[number].exception(wait)
        except TimeoutError:
            raise TryLater(
                f"the Schema Registry at {self._urls[0]} has not sent schema {number} yet"
            ) from None
        future = self._fetches.pop(number)
        if isinstance(failure, TryLater | SettingsError):
            self._failed_at, self._failure = self._clock(), str(failure)
            raise TryLater(self._failure)
        if schema := future.result():
            self._schemas[number] = schema
            return schema
        if self._clock() > self._doubted_at + LAG_PERIOD:
            self._doubted_at = self._clock()
        if self._clock() < self._doubted_at + LAG_SECONDS:
            raise TryLater(f"the Schema Registry at {self._urls[0]} does not know schema {number} yet")
        return None

    def _settle(self, future: Future[Schema | None], number: int) -> None:
        try:
            future.set_result(self._fetch(number))
        except Exception as error:
            future.set_exception(error)

    def _fetch(self, number: int) -> Schema | None:
        path = f"/schemas/ids/{number}"
        answer = self._get(path, may_lack=True)
        if answer.schema is None:
            return None
        kind = answer.kind or "AVRO"
        # Protobuf as descriptors, since only protoc reads its text. Some registries refuse this for Avro.
        form = "format=serialized" if kind == "PROTOBUF" else ""
        if form:
            answer = self._get(f"{path}?{form}")
        imports: dict[str, str] = {}
        started: set[str] = set()

        def gather(references: list[_Reference] | None, context: str) -> None:
            """A subject that names no context is in that of the schema that refers to it."""
            for reference in references or ():
                if reference.name not in started:
                    started.add(reference.name)
                    own = _CONTEXT.match(reference.subject)
                    subject = reference.subject if own else context + reference.subject
                    # Records outlive the soft deletion of their schema.
                    place = f"/subjects/{quote(subject, safe='')}/versions/{reference.version}"
                    found = self._get(f"{place}?deleted=true&{form}".rstrip("&"))
                    gather(found.references, own[0] if own else context)
                    imports[reference.name] = found.schema or ""

        if kind != "JSON":
            gather(answer.references, "")
        return Schema(kind, answer.schema or "", imports)

    def _get(self, path: str, may_lack: bool = False) -> _Answer:
        """From the first URL that answers, which is then asked first."""
        problems = []
        urls = self._urls
        for place, url in enumerate(urls):
            try:
                answer = self._request(url + path, may_lack)
            except TryLater as problem:
                problems.append(f"the Schema Registry at {url} {problem}")
            else:
                self._urls = urls[place:] + urls[:place]
                return answer
        self._pool = None  # The certificates may have been replaced.
        raise TryLater(problems[0])

    def _request(self, url: str, may_lack: bool) -> _Answer:
        pool = self._pool = self._pool or self._new_pool()
        try:
            response = pool.request("GET", url, headers=self._headers(), redirect=False)
        except urllib3.exceptions.SSLError as error:
            raise TryLater(
                f"fails in TLS ({error}); check --schema-registry-ca-file and --schema-registry-cert-file"
            ) from None
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error.__cause__, "strerror", None) or type(error).__name__
            raise TryLater(f"cannot be reached ({cause}); check --schema-registry") from None
        try:
            answer = msgspec.json.decode(response.data, type=_Answer)
        except ValueError:
            answer = _Answer()
        if response.status == 200 and answer.schema is not None:
            return answer
        # A proxy, or a wrong path, gives 404 too.
        if may_lack and (response.status, answer.error_code) == (404, _NO_SUCH_SCHEMA):
            return _Answer()
        advice = "check --schema-registry, and the registry's health"
        if response.status in (401, 403):
            advice = "check --schema-registry-username, its password, and its right to read subjects"
        raise TryLater(f"answers HTTP {response.status}, and no schema, to {url}; {advice}")

    def _new_pool(self) -> urllib3.PoolManager:
        settings, context = self._settings, None
        if any(url.startswith("https") for url in self._urls):
            identity = settings.schema_registry_cert_file, settings.schema_registry_key_file
            context = tls_context(settings.schema_registry_ca_file, *identity)
        return urllib3.PoolManager(ssl_context=context, timeout=REQUEST_SECONDS, retries=False)

    def _headers(self) -> dict[str, str]:
        settings = self._settings
        if token := read_secret(None, settings.schema_registry_token_file):
            return {"authorization": f"Bearer {quote(token, safe='+/=')}"}
        if password := read_secret(settings.schema_registry_password, settings.schema_registry_password_file):
            login = f"{settings.schema_registry_username}:{password}"
            return urllib3.make_headers(basic_auth=login, basic_auth_encoding="utf-8")
        return {}
