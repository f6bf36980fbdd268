"""Draws Figures 1, 2, 4 and 5 of N. Karlsson, "Adaptive Estimation of Small Event Rates" (IEEE CDC 2016).

    python examples/paper_figures.py [FOLDER]

The estimators run with the equations as printed. Bold lines are one run, and bands hold 90% of all runs.
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamproc.estimate.fleet import Estimates, Fleet
from streamproc.report.page import COLOURS, drawing, save
from streamproc.settings.estimator import EstimatorSettings
from streamproc.simulate import scenarios

RUNS = 300
DAYS = np.arange(scenarios.PAPER_HOURS) / 24


def printed(**parameters: object) -> EstimatorSettings:
    """The paper gives no starting values, so we start from one event at its first rate."""
    return EstimatorSettings(as_printed=True, prior_events=1, prior_impressions=1e5, **parameters)


def estimate(settings: EstimatorSettings, impressions: np.ndarray, events: np.ndarray) -> Estimates:
    """Counts and estimates have a row for each hour and a column for each independent run."""
    fleet = Fleet(settings, bucket_seconds=3600, expiry_buckets=len(events))
    ads = np.arange(events.shape[1])
    hours = [fleet.update(hour, ads, impressions[hour], events[hour]) for hour in range(len(events))]
    return Estimates(*map(np.array, zip(*hours, strict=True)))


def scenario(runs: int = RUNS, **options: object) -> scenarios.Hour:
    hours = islice(scenarios.paper(runs, **options), scenarios.PAPER_HOURS)
    return scenarios.Hour(*map(np.array, zip(*hours, strict=True)))


def steady(settings: EstimatorSettings, events_an_hour: float, hours: int, runs: int = RUNS) -> np.ndarray:
    """Estimates over the true rate of 1e-5, for the second half of a run at constant volume."""
    events = np.random.default_rng(0).poisson(events_an_hour, (hours, runs))
    return estimate(settings, np.full(events.shape, events_an_hour * 1e5), events).rate[hours // 2 :] * 1e5


def plot_rates(axes: Axes, counts: scenarios.Hour, estimators: dict[str, EstimatorSettings]) -> None:
    for colour, (label, settings) in zip(COLOURS, estimators.items(), strict=False):
        rate = estimate(settings, counts.impressions, counts.events).rate
        axes.plot(DAYS, rate[:, 0], color=colour, linewidth=1, label=label)
        axes.fill_between(DAYS, *np.quantile(rate, [0.05, 0.95], axis=1), color=colour, alpha=0.12, lw=0)
    axes.plot(DAYS, counts.true_rate[:, 0], "k--", linewidth=1, label="true rate")
    axes.set(yscale="log", ylim=(3e-6, 1.5e-3), xlabel="day", ylabel="event rate")
    axes.legend(loc="upper left")


def statics() -> dict[str, EstimatorSettings]:
    return {f"static, λ = {lam}": printed(estimator="static", forgetting=lam) for lam in (0.925, 0.975)}


def figure_1(figure: Figure) -> None:
    counts = scenario()
    volume, events, rates = figure.subplots(3, sharex=True, height_ratios=[1, 1, 3])
    volume.plot(DAYS, counts.impressions[:, 0], color=COLOURS[-1], linewidth=1)
    volume.set(ylabel="impressions", title="Figure 1. A fixed forgetting factor is either noisy or slow")
    events.plot(DAYS, counts.events[:, 0], ".", color=COLOURS[-1], markersize=2)
    events.set(ylabel="events")
    plot_rates(rates, counts, statics())


def figure_2(figure: Figure) -> None:
    axes, line, points = figure.subplots(), np.linspace(0.5, 1, 300), (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
    for colour, events in zip(COLOURS, (0.1, 1, 10), strict=False):
        measured = [steady(printed(estimator="static", forgetting=lam), events, 600).std() for lam in points]
        axes.plot(points, measured, "o", color=colour, label=f"measured, np = {events}")
        axes.plot(line, np.sqrt((1 - line) / (2 * events)), "--", color=colour, linewidth=1)
        axes.plot(line, np.sqrt((1 - line) / ((1 + line) * events)), color=colour, linewidth=1)
    axes.plot([], "k--", linewidth=1, label="the paper: √((1 - λ) / (2 np))")
    axes.plot([], "k", linewidth=1, label="exact: √((1 - λ) / ((1 + λ) np))")
    axes.set(xlabel="forgetting factor λ", ylabel="standard deviation / rate")
    axes.set_title("Figure 2. Steady noise, for np events an hour")
    axes.legend()


def figure_4(figure: Figure) -> None:
    counts = scenario()
    rates, forgetting = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    plot_rates(rates, counts, statics() | {"adaptive, sigma_ref = 0.14": printed()})
    rates.set(xlabel="", title="Figure 4. The adaptive estimator beside the static ones")
    for colour, label, settings in (
        (COLOURS[2], "as printed", printed()),
        (COLOURS[-1], "streamproc's default", EstimatorSettings()),
    ):
        lam = estimate(settings, counts.impressions, counts.events).forgetting
        forgetting.plot(DAYS, lam[:, 0], color=colour, linewidth=1, label=label)
    forgetting.set(xlabel="day", ylabel="forgetting factor λ", ylim=(0, 1.05))
    forgetting.legend(loc="lower left")


def figure_5(figure: Figure) -> None:
    axes = figure.subplots()
    plot_rates(axes, scenario(), {f"sigma_ref = {s}": printed(sigma_ref=s) for s in (0.2, 0.14, 0.08)})
    axes.set_title("Figure 5. A larger sigma_ref is faster and noisier")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Draw the paper's Figures 1, 2, 4 and 5.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("paper-figures"))
    folder = parser.parse_args(arguments).folder
    folder.mkdir(parents=True, exist_ok=True)
    for number, draw in ((1, figure_1), (2, figure_2), (4, figure_4), (5, figure_5)):
        with drawing(height=5) as figure:
            draw(figure)
            save(figure, path := folder / f"figure-{number}.png")
        print(path)


if __name__ == "__main__":
    main()
