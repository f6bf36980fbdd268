"""An ad's rows in words, alike on the terminal and on the status page."""

from streamproc.inspect.history import Row
from streamproc.publish.rows import spell_time

HEADER = ("bucket", "impressions", "events", "rate", "90% interval", "forgetting", "note")


def percent(rate: float) -> str:
    """Three figures, with no exponent however small the rate."""
    figures = f"{100 * rate:.2e}"
    return f"{float(figures):.{max(2 - int(figures.partition('e')[2]), 0)}f}%" if rate > 1e-12 else "0%"


def interval(lower: float, upper: float) -> str:
    return f"{percent(lower)} to {percent(upper)}"


def visible(text: str) -> str:
    """Control and direction characters in an id are spelled out, so that they can neither act nor hide."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def title(ad: str, campaign: str | None) -> str:
    return visible(ad if campaign is None else f"{ad} in campaign {campaign}")


def cells(row: Row) -> tuple[str, ...]:
    """As `HEADER` names them."""
    late = (("impressions", row.late_impressions), ("events", row.late_events))
    notes = ["held"] * row.held + [f"{count:,.0f} late {what}" for what, count in late if count]
    return (
        spell_time(row.bucket_start.timestamp()),
        f"{row.impressions:,.0f}",
        f"{row.events:,.2f}".removesuffix(".00"),
        percent(row.rate),
        interval(row.lower, row.upper),
        "" if row.forgetting is None else f"{row.forgetting:.4f}",
        ", ".join(notes),
    )
