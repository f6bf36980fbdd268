"""What the user is told about rows that were left out."""

from collections import Counter
from collections.abc import Iterable, Sequence

import polars as pl

from streamproc.files.formats import LINE


def counted(count: int, things: str) -> str:
    """`{s}` marks the plural, as in `total row{s}`."""
    return f"{count:,} {things.replace('{s}', 's' * (count != 1))}"


def on_titles(above_header: Iterable[Sequence[object]]) -> list[str]:
    titles = sum(any(str(cell).strip() for cell in row) for row in above_header)
    return [f"left out {counted(titles, 'title row{s}')} above the header"] if titles else []


class LeftOut:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first_line: dict[str, int] = {}

    def drop(self, part: pl.DataFrame, rows: pl.Series, kind: str) -> pl.DataFrame:
        """The part without those rows."""
        if not rows.any():
            return part
        lines = part[LINE].filter(rows)
        self.counts[kind] += len(lines)
        self.first_line[kind] = min(lines[0], self.first_line.get(kind, lines[0]))
        return part.filter(~rows)

    def notes(self, unit: str) -> list[str]:
        return [
            f"left out {counted(count, kind)} ({'first at ' * (count > 1)}{unit} {self.first_line[kind]})"
            for kind, count in self.counts.items()
        ]
