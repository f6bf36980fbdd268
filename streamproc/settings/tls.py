"""TLS contexts from certificate files, for Kafka and the Schema Registry alike."""

import ssl
from pathlib import Path

from streamproc.errors import SettingsError


def tls_context(
    ca_file: Path | None, cert_file: Path | None, key_file: Path | None, key_password: str | None = None
) -> ssl.SSLContext:
    """The server's certificate and name are always checked."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        problem = "it holds none in PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise SettingsError(f"cannot load CA certificates from {ca_file}: {problem}") from None
    if cert_file:
        try:
            # Given no password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(cert_file, key_file, key_password or "")
        except OSError as error:
            problem = error.strerror
            if isinstance(error, ssl.SSLError):
                problem = "both must be PEM and belong together, and an encrypted key needs its password"
            raise SettingsError(
                f"cannot load the certificate {cert_file} with the key in {key_file or cert_file}: {problem}"
            ) from None
    return context
