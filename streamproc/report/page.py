"""A report as one HTML file that needs no network and no script. All text is shown as it was given.

page = Page("Backtest", "Three weeks of clicks")
page.heading("Rates")
with page.plot("The estimate follows the step") as figure:
    figure.subplots().plot(hours, rates)
page.table(["Ad", "Rate"], [["ad-7", "0.012"]])
page.write(Path("report.html"))
"""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

# Okabe and Ito's palette, which stays distinct with any kind of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
STYLE: Any = {
    # An id such as "a$b$" must not be read as a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "font.size": 9,
    "date.converter": "concise",
    "timezone": "UTC",
}


@contextmanager
def drawing(width: float = 9, height: float = 3.6) -> Iterator[Figure]:
    """A figure in the reports' style, sized in inches. Save it before the block ends."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure


def save(figure: Figure, target: Path | io.BytesIO) -> None:
    """Write a PNG. matplotlib labels log axes with formulas, which we turn off, so they get plain labels."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatter):
                axis.set_major_formatter("{x:g}")
            if isinstance(axis.get_minor_formatter(), LogFormatter):
                axis.set_minor_formatter(_PlainLogFormatter())
    figure.savefig(target, format="png", dpi=150, metadata={"Software": None})


class _PlainLogFormatter(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        crowded = f"{x:e}"[0] == "3"  # between 2 and 4
        return "" if crowded else super().__call__(x, pos) and f"{x:g}"


class Page:
    """Blocks appear in the order in which they are added."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self._title, self._subtitle = title, subtitle
        self._blocks: list[tuple[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append(("heading", text))

    def text(self, text: str) -> None:
        self._blocks.append(("text", text))

    def code(self, text: str) -> None:
        self._blocks.append(("code", text))

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], *, highlight: int | None = None
    ) -> None:
        """The first column is a label and the others are aligned as numbers. `highlight` is a row's index."""
        self._blocks.append(("table", {"header": header, "rows": list(rows), "highlight": highlight}))

    @contextmanager
    def plot(self, caption: str, *, height: float = 3.6) -> Iterator[Figure]:
        """Draw on the figure inside the block; it is embedded when the block ends."""
        image = io.BytesIO()
        with drawing(height=height) as figure:
            yield figure
            save(figure, image)
        self._blocks.append(
            ("plot", {"caption": caption, "png": base64.b64encode(image.getvalue()).decode()})
        )

    def html(self) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("streamproc.report", ""), autoescape=True, trim_blocks=True
        )
        template = templates.get_template("page.html")
        return template.render(title=self._title, subtitle=self._subtitle, blocks=self._blocks)

    def write(self, path: Path) -> None:
        path.write_text(self.html(), "utf-8", errors="replace")
