"""The Schema Registry, for values in Confluent's framing."""

import re
from pathlib import Path
from typing import Self

from pydantic import SecretStr, model_validator

from streamproc.settings.base import Settings

_URL = re.compile(r"https?://(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d{1,5})?(?:/[\w./:%~-]*)?", re.ASCII)


class RegistrySettings(Settings, title="Schema Registry", hide_input_in_errors=True):
    schema_registry: str | None = None
    """URL of the registry, or several with commas between. With it, values may be Avro, Protobuf or JSON."""
    schema_registry_username: str | None = None
    """User name, or API key, for the registry."""
    schema_registry_password_file: Path | None = None
    """File with that user's password. Or set STREAMPROC_SCHEMA_REGISTRY_PASSWORD."""
    schema_registry_password: SecretStr | None = None
    """That user's password."""
    schema_registry_token_file: Path | None = None
    """File with a bearer token for the registry, in place of a user."""
    schema_registry_ca_file: Path | None = None
    """PEM file with the CA certificates to trust for the registry. Default: the system's."""
    schema_registry_cert_file: Path | None = None
    """PEM file with our own certificate, for mutual TLS with the registry."""
    schema_registry_key_file: Path | None = None
    """PEM file with that certificate's key, if it is not in the same file."""

    @property
    def registry_urls(self) -> list[str]:
        return [url.strip().rstrip("/") for url in (self.schema_registry or "").split(",") if url.strip()]

    @model_validator(mode="after")
    def _registry_is_whole(self) -> Self:
        # Checked here, where the error does not repeat the value: a URL may hold a password.
        if not all(map(_URL.fullmatch, self.registry_urls)):
            raise ValueError(
                "--schema-registry takes a URL such as https://registry:8081, with no login or query in it: "
                "see --schema-registry-username"
            )
        has_password = self.schema_registry_password or self.schema_registry_password_file
        if bool(self.schema_registry_username) != bool(has_password):
            raise ValueError(
                "--schema-registry-username goes with --schema-registry-password-file "
                "or STREAMPROC_SCHEMA_REGISTRY_PASSWORD"
            )
        if has_password and self.schema_registry_token_file:
            raise ValueError("the registry takes a user or a token, not both")
        if self.schema_registry_key_file and not self.schema_registry_cert_file:
            raise ValueError("--schema-registry-key-file needs --schema-registry-cert-file")
        return self
