"""What settles a user's file when the file itself cannot."""

import codecs
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from streamproc.settings.base import Settings


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("expected an encoding, such as utf-8, cp1252 or shift-jis") from None
    return codecs.lookup(name).name


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError("expected a time zone, such as Europe/Berlin") from None


class FileSettings(Settings, title="Reading files"):
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file that does not show whether 1.503 is above or below 2."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """Encoding of a text file that is not in UTF-8, UTF-16 or Windows-1252."""
    sheet: str | None = None
    """The sheet to read, in a workbook where several have the columns."""


class DatedFileSettings(FileSettings, title="Times in files"):
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """Order of day, month and year, for a file that does not show what 01/02/2026 is."""
    time_zone: Annotated[str, AfterValidator(_zone)] = "UTC"
    """Zone of a table's times of day that have no offset. A bare date is always that day in UTC."""
