"""The demo's estimates beside the true rates, on the terminal and as a report."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from rich import box
from rich.table import Column, Table

from streamproc.report.page import COLOURS, Page

STEPPING_AD = "ad-0"
HEADER = ("Ad", "Start (UTC)", "Impressions", "Clicks", "True rate", "Estimate", "90% interval")
AROUND_STEP = (-24, -1, 0, 1, 3, 6, 12)


def beside_truth(published: Iterable[dict[str, Any]], truth: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The worker's rows, with `true_rate`, and `counted_right` where its counts are those that were sent."""
    start = pl.col("bucket_start").str.to_datetime("%+", time_unit="ms", time_zone="UTC")
    same = [pl.col(name).eq_missing(pl.col(f"{name}_sent")) for name in ("impressions", "events")]
    return (
        pl.DataFrame(list(published), infer_schema_length=None)
        .with_columns(start)
        .join(pl.concat(truth), on=["ad_id", "bucket_start"], how="left", suffix="_sent")
        .with_columns(counted_right=pl.all_horizontal(same))
        .sort("ad_id", "bucket_start")
    )


def _cells(row: dict[str, Any]) -> list[str]:
    return [
        row["ad_id"],
        f"{row['bucket_start']:%a %H:%M:%S}".removesuffix(":00"),
        f"{row['impressions']:,}",
        f"{row['events']:,}",
        "" if row["true_rate"] is None else f"{row['true_rate']:.3%}",
        f"{row['rate']:.3%}",
        f"{row['lower']:.3%}-{row['upper']:.3%}",
    ]


def _telling_rows(rows: pl.DataFrame) -> list[list[str]]:
    """Buckets around the step, and each ad's last."""
    stepping = rows.filter(ad_id=STEPPING_AD)
    steps = (stepping["true_rate"].diff() != 0).arg_true().tail(1)
    near = [
        step + offset for step in steps for offset in AROUND_STEP if 0 <= step + offset < len(stepping) - 1
    ]
    last = rows.unique("ad_id", keep="last", maintain_order=True)
    return [_cells(row) for row in pl.concat([stepping[near], last]).iter_rows(named=True)]


def terminal_table(rows: pl.DataFrame) -> Table:
    columns = (Column(name, justify="right", no_wrap=True) for name in HEADER)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for cells in _telling_rows(rows):
        table.add_row(*cells)
    return table


def live_line(row: dict[str, Any]) -> str:
    ad, _, impressions, clicks, true_rate, rate, interval = _cells(row)
    counts = f"{clicks:>3} clicks of {impressions:>6}"
    return f"{row['bucket_start']:%T}  {ad}  {counts}  true {true_rate}  estimate {rate} ({interval})"


def _plot_rate(axes: Axes, ad: pl.DataFrame) -> None:
    times = ad["bucket_start"].to_numpy()
    raw = ad["events"] / ad["impressions"]
    axes.plot(times, raw, ".", color="#999999", markersize=3, label="Clicks / impressions")
    axes.fill_between(
        times, ad["lower"], ad["upper"], color=COLOURS[0], alpha=0.18, lw=0, label="90% interval"
    )
    axes.plot(times, ad["rate"], color=COLOURS[0], label="Estimate")
    axes.plot(times, ad["true_rate"], "--", color=COLOURS[1], drawstyle="steps-post", label="True rate")
    axes.set_ylim(0, 2 * ad["true_rate"].fill_null(ad["rate"]).to_numpy().max())
    axes.set_title(ad["ad_id"][0], loc="left")
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def write_report(rows: pl.DataFrame, path: Path) -> None:
    totals = f"{rows['impressions'].sum():,} impressions and {rows['events'].sum():,} clicks"
    page = Page("streamproc demo", f"{totals}, through Apache Kafka and the real worker")
    ads = rows.partition_by("ad_id", maintain_order=True)
    page.heading("Following a change")
    page.text(
        f"The true click rate of {STEPPING_AD} jumps fourfold. The worker is not told: it sees only "
        "impressions and clicks, and publishes an estimate after each bucket."
    )
    with page.plot(
        "The estimate is calmer than each bucket's own ratio, and still follows the jump."
    ) as figure:
        _plot_rate(axes := figure.subplots(), ads[0])
        axes.legend(loc="upper left", ncols=4)
    page.table(HEADER, _telling_rows(rows))
    if steady := ads[1:]:
        page.heading("Steady ads")
        with page.plot(
            "These rates never change. An ad with fewer clicks gets a wider interval.", height=5
        ) as figure:
            for axes, ad in zip(
                figure.subplots(len(steady), sharex=True, squeeze=False).flat, steady, strict=True
            ):
                _plot_rate(axes, ad)
    page.heading("How long each ad remembers")
    page.text(
        "The forgetting factor is the share of its evidence that an ad keeps from one bucket to the next. "
        "The estimator sets it for each ad: low where clicks are plentiful, and near 1 where they are scarce."
    )
    with page.plot("Forgetting factors, which by default go no lower than 0.8.", height=2.6) as figure:
        axes = figure.subplots()
        for ad in ads:
            axes.plot(ad["bucket_start"].to_numpy(), ad["forgetting"], label=ad["ad_id"][0])
        figure.legend(loc="outside right upper")
    page.heading("On your own topics")
    page.code("streamproc doctor --broker HOST:PORT --impressions-topic impressions --events-topic clicks")
    page.write(path)
