"""How to reach the cluster, and who we are to it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from streamproc.settings.base import Repeated, Settings

_ADDRESS = re.compile(r"(?:[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[\da-fA-F:.]+\])(?::(\d{1,5}))?", re.ASCII)


def _capitals(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


Protocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]


class ConnectionSettings(Settings, title="Connection", hide_input_in_errors=True):
    broker: str = "localhost:9092"
    """Kafka's address as host:port, or several with commas between."""
    security_protocol: Annotated[Protocol | None, BeforeValidator(_capitals)] = None
    """PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL. Default: SASL_SSL with a login, SSL with a TLS file."""
    tls_ca_file: Path | None = None
    """PEM file with the CA certificates to trust. Default: the system's."""
    tls_cert_file: Path | None = None
    """PEM file with our own certificate, for mutual TLS."""
    tls_key_file: Path | None = None
    """PEM file with that certificate's key, if it is not in the same file."""
    tls_key_password_file: Path | None = None
    """File with the key's password. Or set STREAMPROC_TLS_KEY_PASSWORD."""
    tls_key_password: SecretStr | None = None
    """The key's password."""
    sasl_mechanism: Annotated[Mechanism | None, BeforeValidator(_capitals)] = None
    """PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER. Default: PLAIN, or OAUTHBEARER with a token."""
    sasl_username: str | None = None
    """User name, or API key, for PLAIN and SCRAM."""
    sasl_password_file: Path | None = None
    """File with that user's password. Or set STREAMPROC_SASL_PASSWORD."""
    sasl_password: SecretStr | None = None
    """That user's password."""
    oauth_token_file: Path | None = None
    """File with the token for OAUTHBEARER, which is read at each connection."""
    oauth_token_hook: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$")
    """module:function that returns a token for OAUTHBEARER, and is called at each connection."""
    oauth_extension: Repeated = ()
    """NAME=VALUE to send with the token, such as logicalCluster=lkc-1. Repeatable."""

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.broker.split(",")]

    @property
    def mechanism(self) -> Mechanism | None:
        if self.oauth_token_file or self.oauth_token_hook:
            return self.sasl_mechanism or "OAUTHBEARER"
        has_login = self.sasl_username or self.sasl_password or self.sasl_password_file
        return self.sasl_mechanism or ("PLAIN" if has_login else None)

    @property
    def protocol(self) -> Protocol:
        """A secret goes out unencrypted only where SASL_PLAINTEXT is asked for."""
        if self.security_protocol:
            return self.security_protocol
        if self.mechanism:
            return "SASL_SSL"
        return "SSL" if self.tls_ca_file or self.tls_cert_file else "PLAINTEXT"

    @model_validator(mode="after")
    def _addresses_are_hosts_and_ports(self) -> Self:
        # Checked here, where the error does not repeat the value: a URL may hold a password.
        for address in self.addresses:
            if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match[1] or 1) < 65_536:
                raise ValueError("--broker takes host:port, or several with commas between, and no scheme")
        return self

    @model_validator(mode="after")
    def _security_is_whole(self) -> Self:
        has_password = self.sasl_password or self.sasl_password_file
        if self.mechanism and not self.protocol.startswith("SASL"):
            raise ValueError(f"a login is set, but --security-protocol {self.protocol} would not use it")
        if (self.tls_ca_file or self.tls_cert_file) and not self.protocol.endswith("SSL"):
            raise ValueError(f"a TLS file is set, but --security-protocol {self.protocol} would not use it")
        if self.tls_key_file and not self.tls_cert_file:
            raise ValueError("--tls-key-file needs --tls-cert-file")
        if self.mechanism == "OAUTHBEARER":
            if bool(self.oauth_token_file) == bool(self.oauth_token_hook) or has_password:
                raise ValueError(
                    "OAUTHBEARER takes --oauth-token-file or --oauth-token-hook, and no password"
                )
        elif self.oauth_token_file or self.oauth_token_hook or self.oauth_extension:
            raise ValueError("the --oauth options are for --sasl-mechanism OAUTHBEARER, with a token")
        elif self.protocol.startswith("SASL") and not (self.sasl_username and has_password):
            raise ValueError(
                "SASL needs --sasl-username, and --sasl-password-file or STREAMPROC_SASL_PASSWORD"
            )
        if not all(re.fullmatch(r"[A-Za-z]+=[ -~]+", pair) for pair in self.oauth_extension):
            raise ValueError("--oauth-extension takes NAME=VALUE")
        return self
