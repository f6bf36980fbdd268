"""The comparison as tables of text, for the terminal and the report alike."""

from typing import NamedTuple

from streamproc.backtest.comparison import ALL, Comparison

KEY = (
    "Deviance: Poisson deviance per forecast of an ad's next bucket; lower is better.\n"
    "Relative: over that of the present settings (*).\n"
    "Calibration: events forecast over events seen; 1 is right.\n"
    "Coverage: share of counts that fit the 90% interval, allowing for Poisson noise."
)


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def text(self) -> str:
        lines = [self.header, *self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            [
                self.title,
                *("   ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines),
            ]
        )


def tables(comparison: Comparison) -> list[Table]:
    """One for all rows, and one with a column for each band."""
    present = comparison.current.candidate.name
    names = [score.candidate.name + " *" * (score.candidate.name == present) for score in comparison.ranking]
    bands = {
        str(band): [
            [
                _spell(row["deviance"], ".4f"),
                _spell(row["relative_deviance"], ".3f"),
                _spell(row["calibration"], ".3f"),
                _spell(row["coverage"], ".1%"),
            ]
            for row in rows.iter_rows(named=True)
        ]
        for (band,), rows in comparison.table().partition_by("impressions", as_dict=True).items()
    }
    overall = Table(
        "Overall",
        ["estimator", "deviance", "relative", "calibration", "coverage"],
        [[name, *cells] for name, cells in zip(names, bands.pop(ALL), strict=True)],
    )
    by_volume = Table(
        "By volume, in impressions a bucket (relative deviance, calibration, coverage)",
        ["estimator", *bands],
        [[name, *(" ".join(band[i][1:]) for band in bands.values())] for i, name in enumerate(names)],
    )
    return [overall, by_volume]


def _spell(number: float | None, style: str) -> str:
    return "-" if number is None else format(number, style)
