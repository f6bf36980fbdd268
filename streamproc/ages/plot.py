"""The fitted curves over age, with the bands."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FuncFormatter

from streamproc.ages.grid import Floats, Grid
from streamproc.ages.group import Estimate
from streamproc.ages.names import is_event
from streamproc.ages.result import Standardized
from streamproc.report.page import COLOURS, drawing, save

MOST_GROUPS = 6


def plot(result: Standardized, path: Path) -> None:
    """A PNG with a panel for each feature and rate. With groups, a row for each of the largest."""
    grid, exposure = result.plan.grid, result.plan.exposure
    groups = sorted(result.groups, key=lambda group: -group.ads)[:MOST_GROUPS]
    panels = len(result.features) * 2 - 1 if exposure else len(result.features)
    rows, columns = (len(groups), panels) if result.by else (panels, 1)
    with drawing(max(9, 5 * columns), 2.6 * rows + 0.6) as figure:
        everywhere = iter(figure.subplots(rows, columns, squeeze=False).flat)
        for group in groups:
            prefix = f"{result.title(group)[:40]}: " if result.by else ""
            for name, feature in group.features.items():
                axes = next(everywhere)
                years = grid.bands[:-1] @ result.plan.covers[group.ranges].any(0)
                _panel(axes, grid, feature.by_age, feature.by_band.value[:-2] / np.maximum(years, 1))
                axes.set_title(f"{prefix}{name} per year of age", loc="left")
                axes.yaxis.set_major_formatter(EngFormatter(sep=""))
            for name, feature in group.features.items():
                if feature.rate_by_age and feature.rate_by_band:
                    axes = next(everywhere)
                    _panel(axes, grid, feature.rate_by_age, feature.rate_by_band.value[:-2])
                    axes.set_title(f"{prefix}{name} / {exposure}", loc="left")
                    if is_event(name):
                        axes.yaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}%"))
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        if len(groups) < len(result.groups):
            figure.suptitle(f"The largest {len(groups)} of {len(result.groups):,} groups")
        save(figure, path)


def _panel(axes: Axes, grid: Grid, curve: Estimate, levels: Floats) -> None:
    """Age 18 spans 18 to 19 on the axis, so a band's edges fall on whole numbers."""
    middles = grid.ages + 0.5
    starts, widths = grid.ages[grid.bands[:-1].argmax(1)], grid.bands[:-1].sum(1)
    axes.bar(starts, levels, widths, align="edge", color="#e3e3e3", edgecolor="white", label="band's mean")
    axes.fill_between(
        middles, curve.lower, curve.upper, color=COLOURS[0], alpha=0.25, lw=0, label="90% interval"
    )
    axes.plot(middles, curve.value, color=COLOURS[0], label="fitted split")
    step = -(-len(starts) // 12)
    axes.set_xticks((starts + widths / 2)[::step], grid.labels[:-1][::step])
    axes.tick_params(axis="x", length=0)
    axes.set_xlim(grid.ages[0], grid.ages[-1] + 1)
    axes.grid(False, axis="x")
