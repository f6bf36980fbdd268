"""Seeded inputs. Each is written once to a folder, and knows the totals that an output must have."""

import uuid
from dataclasses import astuple, dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from benchmarks.ages import world

END_MS, HOUR_MS = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp()) * 1_000, 3_600_000
RATE = 0.01
"""Every ad's true rate is within a factor of two of this."""
WRITERS = {
    ".csv": pl.DataFrame.write_csv,
    ".jsonl": pl.DataFrame.write_ndjson,
    ".parquet": pl.DataFrame.write_parquet,
}


class Made(NamedTuple):
    path: Path
    rows: int
    impressions: int
    events: int


def _ids(ads: int, uuids: bool, random: np.random.Generator) -> pl.Series:
    if uuids:
        return pl.Series([str(uuid.UUID(bytes=random.bytes(16))) for _ in range(ads)])
    return "ad-" + pl.Series(np.arange(ads)).cast(pl.String)


def _times(milliseconds: np.ndarray) -> pl.Series:
    return pl.Series(milliseconds).cast(pl.Datetime("ms", "UTC"))


@dataclass(frozen=True)
class Counts:
    """A row for each ad and hour. With several `files`, the input is a folder."""

    ads: int
    hours: int
    suffix: str
    uuids: bool = False
    order: Literal["time", "ad", "shuffled"] = "time"
    files: int = 1

    def table(self) -> pl.DataFrame:
        random, rows = np.random.default_rng(0), self.ads * self.hours
        place = random.permutation(rows) if self.order == "shuffled" else np.arange(rows)
        ad, hour = np.divmod(place, self.hours) if self.order == "ad" else np.divmod(place, self.ads)[::-1]
        impressions = random.integers(1, 5_000, rows)
        rates = RATE * 2 ** random.uniform(-1, 1, self.ads)
        return pl.DataFrame(
            {
                "ad_id": _ids(self.ads, self.uuids, random).gather(ad),
                "campaign_id": ad // 10,
                "hour": _times(END_MS + (hour - self.hours) * HOUR_MS),
                "impressions": impressions,
                "events": random.binomial(impressions, rates[ad]),
            }
        )

    def write(self, table: pl.DataFrame, path: Path) -> None:
        if self.files == 1:
            return WRITERS[self.suffix](table, path)
        path.mkdir()
        for number, part in enumerate(table.iter_slices(len(table) // self.files)):
            WRITERS[self.suffix](part, path / f"{number}{self.suffix}")


@dataclass(frozen=True)
class Report(Counts):
    """As a German spreadsheet saves it: a title, semicolons, 31.01.2026, 1.503 and a total."""

    def write(self, table: pl.DataFrame, path: Path) -> None:
        saved = table.select(
            pl.format("Sommer; groß {}", "ad_id").alias("Ad ID"),
            Date=pl.col("hour").dt.strftime("%d.%m.%Y"),
            Hour=pl.col("hour").dt.hour(),
            Impressions=pl.col("impressions").cast(pl.String).str.replace(r"(\d)(\d{3})$", "${1}.${2}"),
            Clicks="events",
            CTR=(100 * pl.col("events") / pl.col("impressions")),
        ).write_csv(separator=";", decimal_comma=True, float_precision=2, line_terminator="\r\n")
        total = f"Total;;;{table['impressions'].sum()};{table['events'].sum()};\r\n"
        path.write_bytes(f"Ad report\r\n\r\n{saved}{total}".encode("utf-8-sig"))


@dataclass(frozen=True)
class Log:
    """A row for each impression of one day, in no order. `events` is 1 where it led to one."""

    ads: int
    rows: int
    suffix: str
    uuids: bool = True

    def table(self) -> pl.DataFrame:
        random = np.random.default_rng(0)
        ad = random.integers(0, self.ads, self.rows)
        return pl.DataFrame(
            {
                "ad_id": _ids(self.ads, True, random).gather(ad) if self.uuids else ad + 10**16,
                "timestamp": _times(END_MS - random.integers(1, 24 * HOUR_MS, self.rows)),
                "user": random.integers(0, 10**9, self.rows),
                "impressions": 1,
                "events": random.binomial(1, RATE, self.rows),
            }
        )

    def write(self, table: pl.DataFrame, path: Path) -> None:
        WRITERS[self.suffix](table.drop("impressions"), path)


@dataclass(frozen=True)
class Ranges:
    """A row for each ad, with its range of ages and one of 100 countries. Ids are those of `Counts`."""

    ads: int
    suffix: str = ".csv"

    def table(self) -> pl.DataFrame:
        random = np.random.default_rng(0)
        return world(0, self.ads).ads.select(
            _ids(self.ads, False, random).alias("ad_id"),
            "age",
            "impressions",
            events="clicks",
            country=pl.Series(random.integers(0, 100, self.ads)),
        )

    def write(self, table: pl.DataFrame, path: Path) -> None:
        WRITERS[self.suffix](table, path)


Input = Counts | Log | Ranges


@cache
def made(source: Input, folder: Path) -> Made:
    name = "-".join(map(str, (type(source).__name__, *astuple(source)))).replace(".", "").lower()
    path, table = folder / f"{name}{source.suffix}", source.table()
    if not path.exists():
        source.write(table, path)
    return Made(path, len(table), table["impressions"].sum(), table["events"].sum())
