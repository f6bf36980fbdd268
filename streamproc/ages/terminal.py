"""The result as a table and a few sentences on the terminal."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from streamproc.ages import names, remarks
from streamproc.ages.group import Estimate, Group
from streamproc.ages.result import Standardized


def show(result: Standardized, console: Console, most_groups: int | None = None) -> None:
    groups = result.groups
    if most_groups is not None and len(groups) > most_groups:
        groups = sorted(groups, key=lambda group: -group.ads)[:most_groups]
    for group in groups:
        title = f"{_many(group.ads, 'row')}, {_many(len(group.ranges), 'age range')}"
        console.print(printable(f"{result.title(group)}: {title}" if result.by else title), style="bold")
        for table in _tables(result, group, console):
            console.print(table, crop=False)
            console.print()
        for note in remarks.on_group(result.plan, group):
            console.print(printable(note), soft_wrap=not console.is_terminal)
        if result.by:
            console.print()
    for note in remarks.on_ages(result.plan, result.ranges):
        console.print(printable(note), soft_wrap=not console.is_terminal)
    if len(groups) < len(result.groups):
        console.print(
            f"These are the largest {len(groups)} of {len(result.groups):,} groups; the file has all."
        )


@contextmanager
def group_progress() -> Iterator[Callable[[int, int], object]]:
    """A bar on a terminal, from the first group on: thousands of groups take a minute or more."""
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Fitting groups", visible=False)
        yield lambda done, groups: bar.update(task, completed=done, total=groups, visible=True)


def printable(text: str) -> Text:
    """Names from a file may hold markup or control characters, which must not reach the terminal as such."""
    encoding = sys.stdout.encoding or "utf-8"
    text = text.encode(encoding, "replace").decode(encoding)
    return Text("".join(letter if letter.isprintable() else " " for letter in text))


def _many(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _tables(result: Standardized, group: Group, console: Console) -> list[Table]:
    """As many features side by side as the terminal has room for."""
    rows = result.rows(group).tolist()
    first = ["band", *(result.labels[row] for row in rows), "total"]
    blocks = []
    totals = {name: float(feature.by_band.value.sum()) for name, feature in group.features.items()}
    for name, feature in group.features.items():
        largest = float(abs(feature.by_band.value).max())
        whole = largest >= 1000 or not (feature.by_band.value % 1).any()
        style = ",.0f" if whole else ",.1f" if totals[name].is_integer() else f",.{_decimals(largest, 4, 2)}f"
        blocks.append(_columns(name, feature.by_band, rows, totals[name], style))
    for name, feature in group.features.items():
        if feature.rate_by_band and (exposure := result.plan.exposure):
            rate = totals[name] / totals[exposure] if totals[exposure] else math.nan
            percent = names.is_event(name)
            style = f".{_decimals(100 * rate, 3, 2)}%" if percent else f",.{_decimals(rate, 3, 2)}f"
            blocks.append(_columns(f"{name} rate", feature.rate_by_band, rows, rate, style))
    pages = [[first]]
    for block in blocks:
        if len(pages[-1]) > 1 and _width([*pages[-1], *block]) > console.width:
            pages.append([first])
        pages[-1] += block
    return [_table(page) for page in pages]


def _decimals(size: float, figures: int, least: int) -> int:
    return max(least, figures - 1 - math.floor(math.log10(abs(size)))) if abs(size) > 0 else least


def _columns(name: str, estimate: Estimate, rows: list[int], total: float, style: str) -> list[list[str]]:
    def spell(number: float) -> str:
        return "" if math.isnan(number) else format(number, style)

    values = [name, *(spell(estimate.value[row]) for row in rows), spell(total)]
    ends = [(estimate.lower[row], estimate.upper[row]) for row in rows]
    bounds = [f"{spell(lower)} to {spell(upper)}" if lower < upper else "" for lower, upper in ends]
    return [values, ["90% interval", *bounds, ""]] if any(bounds) else [values]


def _width(columns: list[list[str]]) -> int:
    return sum(max(map(len, column)) + 2 for column in columns)


def _table(columns: list[list[str]]) -> Table:
    table = Table(box=box.SIMPLE, show_footer=True, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False)
    for number, (header, *cells, footer) in enumerate(columns):
        table.add_column(
            printable(header),
            printable(footer),
            justify="right" if number else "left",
            style="dim" if header == "90% interval" else "",
            min_width=max(map(len, [*cells, footer])),
        )
    for row in list(zip(*columns, strict=True))[1:-1]:
        table.add_row(*map(printable, row))
    return table
