"""One ad's rate, history and reasons, as plain text. Nothing in it is read as markup."""

import asyncio
import textwrap
from collections.abc import Iterator

from streamproc.errors import InputError, SettingsError
from streamproc.inspect import spelling
from streamproc.inspect.history import Budget, History, Row, read_history
from streamproc.inspect.reasons import explain_rows
from streamproc.kafka.connection import check_connection
from streamproc.settings.explain import ExplainSettings

ENOUGH_ROWS = 5_000
"""At the greatest default forgetting factor, older rows hold under 1% of the evidence."""
BYTES_A_SECOND = 200 << 20
BAR, WIDTH = 21, 100


def find_history(settings: ExplainSettings) -> History:
    """It has at least one row, and all are of one campaign."""
    ad, campaign = settings.ad, settings.campaign
    if settings.file:
        from streamproc.inspect.history_file import read_history_file

        history = read_history_file(settings.file, settings, ad, campaign)
    else:
        asyncio.run(check_connection(settings))
        seconds = settings.scan_time
        budget = Budget(max(ENOUGH_ROWS, settings.last), seconds, int(seconds * BYTES_A_SECOND))
        history = asyncio.run(read_history(settings, ad, campaign, budget))
    if not history.rows:
        part = "the part that was searched of " if history.is_cut else ""
        way = "check the id, or raise --scan-time" if history.is_cut else "check the id"
        source = settings.file or settings.output_topic
        raise InputError(f"{part}{source} has no row for {spelling.title(ad, campaign)}: {way}")
    campaigns = sorted({row.campaign_id or "" for row in history.rows})
    if len(campaigns) > 1:
        listed = ", ".join(map(repr, campaigns[:10])) + ", ..." * (len(campaigns) > 10)
        raise SettingsError(f"{len(campaigns)} campaigns have an ad {ad!r}: give --campaign, one of {listed}")
    return history


def lines(history: History, settings: ExplainSettings) -> Iterator[str]:
    rows, last = history.rows, history.rows[-1]
    yield spelling.title(settings.ad, last.campaign_id)
    yield (
        f"Rate {spelling.percent(last.rate)} (90% interval {spelling.interval(last.lower, last.upper)}), "
        f"after the bucket of {spelling.cells(last)[0]}."
    )
    yield ""
    yield from _table(rows[-settings.last :])
    yield ""
    summary, facts = explain_rows(history, settings)
    yield from textwrap.wrap(summary, WIDTH, break_on_hyphens=False)
    if facts:
        yield ""
        for label, text in facts.items():
            yield f"  {label:{max(map(len, facts))}}  {text}"
        yield ""
        source = f"{'its latest' if history.is_cut else 'its'} {len(rows):,} row{'s' * (len(rows) > 1)}"
        yield f"The reasons are worked out again from {source}. A worker's status page has the exact state."


def _table(rows: list[Row]) -> Iterator[str]:
    low, high = min(row.lower for row in rows), max(row.upper for row in rows)

    def bar(row: Row) -> str:
        lower, rate, upper = (
            round((BAR - 1) * (value - low) / (high - low or 1)) for value in (row.lower, row.rate, row.upper)
        )
        return "".join("o" if at == rate else "-" if lower <= at <= upper else " " for at in range(BAR))

    table = [(spelling.HEADER, " " * BAR), *((spelling.cells(row), bar(row)) for row in rows)]
    widths = [max(len(cells[column]) for cells, _ in table) for column in range(len(spelling.HEADER))]
    has_notes = any(cells[-1] for cells, _ in table[1:])
    for (time, *numbers, note), drawn in table:
        aligned = (cell.rjust(width) for cell, width in zip(numbers, widths[1:], strict=False))
        yield "  ".join([time.ljust(widths[0]), *aligned, drawn, note * has_notes]).rstrip()
