"""The comparison as an HTML page with plots."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from streamproc.backtest.comparison import ALL, Comparison
from streamproc.backtest.scoring import EVENTS, FORECAST, IMPRESSIONS, Score
from streamproc.backtest.tables import KEY, tables
from streamproc.report.page import COLOURS, Page

GREY = "#a9b0b7"
SHOWN_BUCKETS = 700
ENOUGH_EVENTS = 10  # forecast in a bin of the calibration plot


def report(comparison: Comparison) -> Page:
    page, table = Page("Backtest", comparison.scope()), comparison.table()
    page.heading("Settings to use")
    page.code(comparison.options())
    for line in (*comparison.advice(), *comparison.history.notes):
        page.text(line)
    overall, by_volume = tables(comparison)
    best = comparison.ranking.index(comparison.best)

    page.heading(overall.title)
    with page.plot(
        "Left: lines are two standard errors of the difference from the present settings."
    ) as figure:
        _ranking(figure, comparison, table.filter(impressions=ALL))
    page.table(overall.header, overall.rows, highlight=best)
    page.text(KEY)

    page.heading(by_volume.title)
    page.table(by_volume.header, by_volume.rows, highlight=best)
    caption = (
        "Left: how sigma_ref suits each volume. Right: events seen over events forecast, by forecast rate."
    )
    with page.plot(caption) as figure:
        _tuning(figure, comparison, table)

    page.heading("The ads with most events")
    caption = (
        f"Up to {SHOWN_BUCKETS} of each ad's last buckets, with the 90% interval of the settings to use."
    )
    with page.plot(caption, height=2.2 * len(comparison.watched) + 0.3) as figure:
        _traces(figure, comparison)
    return page


def _rivals(comparison: Comparison) -> dict[Score, str]:
    """The present settings and those to use, with their colours."""
    return {comparison.current: COLOURS[1], comparison.best: COLOURS[0]}


def _ranking(figure: Figure, comparison: Comparison, overall: pl.DataFrame) -> None:
    deviance, coverage = figure.subplots(1, 2, sharey=True, width_ratios=[2, 1])
    base = comparison.current.deviance or 1
    for place, score in enumerate(comparison.ranking):
        colour = _rivals(comparison).get(score, GREY)
        noise = 2 * score.noise(comparison.current) / base
        deviance.errorbar(score.deviance / base, place, xerr=noise, fmt="o", color=colour)
        coverage.plot(100 * overall["coverage"][place], place, "o", color=colour)
    deviance.set_yticks(range(len(overall)), overall["estimator"])
    deviance.invert_yaxis()
    deviance.axvline(1, color=COLOURS[1], linewidth=0.8)
    deviance.set_xlabel("deviance, relative to the present settings")
    if comparison.ranking[-1].deviance > 4 * comparison.ranking[0].deviance > 0:
        deviance.set_xscale("log")
    coverage.axvline(90, color="black", linewidth=0.8)
    coverage.set_xlabel("coverage of the 90% interval, %")


def _tuning(figure: Figure, comparison: Comparison, table: pl.DataFrame) -> None:
    sigma, calibration = figure.subplots(1, 2)
    values = {
        score.candidate.name: score.candidate.settings.sigma_ref
        for score in comparison.ranking
        if score.candidate.settings and "sigma_ref" in score.candidate.name
    }
    tried = table.with_columns(sigma=pl.col("estimator").replace_strict(values, default=None))
    for (band,), rows in tried.drop_nulls("sigma").group_by("impressions", maintain_order=True):
        points = rows.sort("sigma")
        colour = "black" if band == ALL else None
        sigma.plot(points["sigma"], points["relative_deviance"], "o-", color=colour, label=band)
    sigma.set(xlabel="sigma_ref of adaptive", ylabel="relative deviance")
    sigma.legend(title="impressions a bucket")

    for score, colour in _rivals(comparison).items():
        bins = score.by_rate[
            score.by_rate[:, FORECAST] >= min(ENOUGH_EVENTS, score.by_rate[:, FORECAST].max())
        ]
        forecast = bins[:, FORECAST]
        calibration.errorbar(
            forecast / bins[:, IMPRESSIONS], bins[:, EVENTS] / forecast, yerr=2 / np.sqrt(forecast),
            fmt="o-", markersize=3, linewidth=1, elinewidth=0.6, color=colour, label=score.candidate.name,
        )  # fmt: skip
    calibration.axhline(1, color="black", linewidth=0.8)
    calibration.set(xscale="log", xlabel="forecast rate", ylabel="seen / forecast")
    if np.ptp(np.log10(calibration.get_xlim())) > 2:
        calibration.xaxis.set_minor_locator(NullLocator())
    calibration.legend()


def _traces(figure: Figure, comparison: Comparison) -> None:
    history, panels = comparison.history, figure.subplots(len(comparison.watched), squeeze=False)[:, 0]
    for axes, ad in zip(panels, comparison.watched, strict=True):
        highest = 0.0
        for score, colour in _rivals(comparison).items():
            buckets, _, impressions, events, rate, lower, upper = score.trace[:, score.trace[1] == ad][
                :, -SHOWN_BUCKETS:
            ]
            times = (buckets * history.bucket_seconds).astype("datetime64[s]")
            axes.step(times, rate, where="post", color=colour, linewidth=1.2, label=score.candidate.name)
            highest = max(highest, np.quantile(upper, 0.9), np.quantile(rate, 0.99))
        axes.fill_between(times, lower, upper, step="post", color=COLOURS[0], alpha=0.15, linewidth=0)
        served = impressions > 0
        observed = events[served] / impressions[served]
        axes.plot(
            times[served], observed, ".", color=GREY, markersize=3, zorder=1, label="events / impressions"
        )
        axes.set(ylim=(0, 1.5 * highest or 1), ylabel="rate")
        campaigns = history.ads.campaign_ids
        name = history.ads.ids[int(ad)] + ("" if campaigns is None else f" in {campaigns[int(ad)]}")
        axes.set_title("".join(filter(str.isprintable, name))[:100], loc="left", fontsize=9)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)
