"""What every group of settings shares: its sources, and the spelling of durations, times and lists."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

UNITS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
_TERM = r"(\d+(?:\.\d+)?) ?(ms|[wdhms])"


class Settings(BaseSettings):
    """A field `bucket` is the option `--bucket`, the variable `STREAMPROC_BUCKET` and a TOML key.

    A field's docstring is its help, and a group's `title` is its heading there. A trailing
    underscore is dropped, for names that Python reserves.
    """

    model_config = SettingsConfigDict(
        env_prefix="STREAMPROC_",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        validate_by_name=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class Positional:
    """Marks a field that the command line takes by position: `Annotated[Path, Positional]`."""


def spell_duration(seconds: float) -> str:
    """The shortest spelling that reads back as the same duration, such as `90m`."""
    unit = next((u for u in "dhm" if seconds and seconds % UNITS[u] == 0), "s")
    return f"{seconds / UNITS[unit]:.12g}{unit}"


def _seconds(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if text == "0":
        return 0
    if not re.fullmatch(f"(?:{_TERM} ?)+", text):
        raise ValueError("expected a duration with a unit, such as 30s, 5m, 1h or 90d")
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(_TERM, text))


def _moment(value: Any) -> Any:
    if isinstance(value, str) and not value.isdigit():
        try:
            return datetime.fromisoformat(value)
        except ValueError:
            raise ValueError("expected an ISO 8601 time, such as 2026-01-31T10:00:00Z") from None
    return value


def _utc(value: datetime) -> datetime:
    return value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


def _listed(value: Any) -> Any:
    return value.splitlines() if isinstance(value, str) else value


DURATION = BeforeValidator(_seconds)
Duration = Annotated[float, DURATION]
WholeDuration = Annotated[int, DURATION]
Moment = Annotated[datetime, BeforeValidator(_moment), AfterValidator(_utc)]
Repeated = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_listed)]
