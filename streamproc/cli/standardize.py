"""`streamproc standardize`: features by standard age band."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import model_validator

from streamproc.settings.base import Positional, Repeated
from streamproc.settings.files import FileSettings


class Options(FileSettings):
    file: Annotated[Path, Positional]
    """Table with a row for each ad: its age range and its numbers. Or the output of estimate or replay,
    with --targeting."""
    range_column: str | None = None
    """Column of ranges such as 18-24, 35+ or 17-. Found by its name if left out."""
    feature: Repeated = ()
    """Numeric column to split; repeat it for more. Default: impressions, clicks, events and conversions."""
    bands: str = "13-17,18-24,25-34,35-44,45-54,55-64,65+"
    """The bands, with commas between them."""
    exposure: str | None = None
    """Column that the other features are rates of, or none. Default: the impressions column."""
    max_age: int | None = None
    """Where a range such as 18+ ends if the last band is open too. Default: 75, or later if the ages
    named need it."""
    by: Repeated = ()
    """Column whose groups are fitted apart, such as a country; repeat it for more."""
    audience: Path | None = None
    """Table of a known age distribution, with the columns age and audience."""
    targeting: Path | None = None
    """Table of each ad's id and age range, for a FILE that has no ranges."""
    ad_column: str | None = None
    """Column with the ad's id. Default: ad_id."""
    method: Literal["smooth", "ml"] = "smooth"
    """The penalised fit, or plain Poisson maximum likelihood."""
    sizes: Literal["auto", "reach", "budget"] = "auto"
    """Whether an ad's size follows the reach of its range or its budget; auto asks the data."""
    out: Path | None = None
    """File for the table: .csv, .tsv, .jsonl or .parquet."""
    per_ad: bool = False
    """Write each ad's own split to --out, in place of the sums."""
    plot: Path | None = None
    """PNG file for a plot of the fitted curves with the bands."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.per_ad and self.out is None:
            raise ValueError("--per-ad needs --out FILE to write to")
        if self.plot and (self.plot.suffix.lower() != ".png" or not self.plot.parent.is_dir()):
            raise ValueError(f"--plot {self.plot} must end in .png, in a folder that exists")
        return self


def main(options: Options) -> None:
    from rich.console import Console

    from streamproc.ages.grid import parse_bands
    from streamproc.ages.sources import Wanted, read_ads, read_audience
    from streamproc.ages.standardize import standardize
    from streamproc.ages.terminal import group_progress, printable, show
    from streamproc.files.writer import Writer

    parse_bands(options.bands)  # A slip here should not wait for a large file to be read.
    inputs = filter(None, (options.file, options.targeting, options.audience))
    with ExitStack() as stack:
        writer = stack.enter_context(Writer(options.out, inputs=inputs)) if options.out else None
        audience, notes = read_audience(options.audience, options) if options.audience else (None, [])
        wanted = Wanted(
            options.range_column,
            options.feature,
            options.exposure,
            options.by,
            options.ad_column,
            options.per_ad,
        )
        ads = read_ads(options.file, wanted, options, options.targeting)
        for note in (*notes, *ads.notes):
            print(printable(note), file=sys.stderr)
        result = standardize(
            ads.table,
            ads.features,
            range_column=ads.range_column,
            bands=options.bands,
            exposure=ads.exposure,
            by=ads.by,
            audience=audience,
            max_age=options.max_age,
            method=options.method,
            sizes=options.sizes,
            curves=options.plot is not None,
            progress=stack.enter_context(group_progress()),
        )
        if writer:
            for part in result.per_ad(ads.identity) if options.per_ad else [result.table]:
                writer.write(part)
    if options.plot:
        from streamproc.ages.plot import plot

        plot(result, options.plot)
    show(result, Console(width=None if sys.stdout.isatty() else 200), most_groups=5 if writer else None)
