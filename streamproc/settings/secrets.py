"""Secrets, which come from a variable or from a file that may be replaced while we run."""

from pathlib import Path

from pydantic import SecretStr

from streamproc.errors import SettingsError


def read_secret(given: SecretStr | None, file: Path | None) -> str | None:
    """The file wins, and is read anew at each call. Line ends that an editor or `echo` added are dropped."""
    if file is None:
        return None if given is None else given.get_secret_value().rstrip("\r\n")
    try:
        secret = file.read_text("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise SettingsError(f"cannot read the secret in {file}: {error.strerror}") from None
    except UnicodeError:
        raise SettingsError(f"cannot read the secret in {file}: save it as UTF-8") from None
    if not secret or not secret.isprintable():
        raise SettingsError(f"{file} must hold the secret alone, on one line, in UTF-8")
    return secret
