"""Finds the header among title rows, and a column by a name that is spelled a little differently."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple


@lru_cache(4_096)
def fold(name: str) -> str:
    """`Ad ID`, `ad_id` and `adId` are one name."""
    return re.sub(r"[\s_.\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", name).casefold())


def tidy(name: str) -> str:
    return name.replace("\ufeff", "").strip()


class Header(NamedTuple):
    """The greater of two is the likelier header."""

    expected_names: int
    rows_as_wide: int
    width: int
    row: int


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> Header | None:
    """The first row with the most expected names; failing that, the first that spans the table."""
    filled = [len(list(filter(str.strip, row))) for row in rows]
    if not any(filled):
        return None
    names = set(map(fold, expected))
    hits = [len(names.intersection(map(fold, row))) for row in rows]
    widest = max(filled)
    best = max(range(len(rows)), key=lambda i: (hits[i] > 1 and hits[i], 2 * filled[i] > widest, hits[i], -i))
    width = len(rows[best])
    return Header(hits[best], sum(len(row) == width for row in rows[best:]) * (width > 1), width, best)
