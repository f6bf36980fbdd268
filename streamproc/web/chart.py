"""Where an ad's rows lie in the status page's SVG. matplotlib would cost a worker too much memory."""

import math
from typing import NamedTuple

from streamproc.inspect.history import Row
from streamproc.publish.rows import spell_time

WIDTH, HEIGHT = 900, 300
LEFT, RIGHT, TOP, BOTTOM = 75, 885, 12, 270


class Chart(NamedTuple):
    line: str
    band: str
    """Both are the `points` of an SVG shape."""
    dots: list[tuple[float, float, bool]]
    """Each bucket's own rate where it is in range, and whether it was held."""
    rates: list[tuple[float, str]]
    times: list[tuple[float, str, str]]
    """Ticks: a place, a label and, for times, its anchor."""


def chart(rows: list[Row], bucket_seconds: int) -> Chart:
    """A rate stands until the ad's next row, so the line has steps."""
    starts = [row.bucket_start.timestamp() for row in rows]
    ends = [*starts[1:], starts[-1] + bucket_seconds]
    # A new ad's first intervals are so wide that they would flatten all the rest.
    uppers = sorted(row.upper for row in rows)
    highest = max(1.2 * uppers[len(rows) * 4 // 5], rows[-1].upper, *(row.rate for row in rows), 1e-12)
    power = 10 ** math.floor(math.log10(highest / 5))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if 5 * power * factor >= highest)
    ticks = math.ceil(highest / step)

    def x(time: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (time - starts[0]) / (ends[-1] - starts[0]), 1)

    def y(rate: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * min(rate / (ticks * step), 1), 1)

    def steps(name: str) -> list[str]:
        spans = zip(rows, starts, ends, strict=True)
        return [f"{x(time)},{y(getattr(row, name))}" for row, *span in spans for time in span]

    return Chart(
        line=" ".join(steps("rate")),
        band=" ".join(steps("upper") + steps("lower")[::-1]),
        dots=[
            (x(start + bucket_seconds / 2), y(row.events / row.impressions), row.held)
            for row, start in zip(rows, starts, strict=True)
            if row.impressions and row.events / row.impressions <= ticks * step
        ],
        rates=[(y(tick * step), f"{100 * tick * step:.3g}%") for tick in range(ticks + 1)],
        times=[(LEFT, spell_time(starts[0]), "start"), (RIGHT, spell_time(ends[-1]), "end")],
    )
