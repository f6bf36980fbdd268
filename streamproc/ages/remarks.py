"""Puts into words what was assumed, and how much the data can tell."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamproc.ages.group import Feature, Group, Plan
from streamproc.ages.ranges import AgeRange, spell_ages

_MUCH_DOUBT = 0.05


def on_ages(plan: Plan, ranges: Sequence[AgeRange]) -> Iterator[str]:
    grid = plan.grid
    spans = zip(ranges, np.count_nonzero(grid.covers(ranges) @ grid.bands.T, axis=1), strict=True)
    divided = [span for span, bands in spans if bands > 1]
    if starts := [span.low for span in divided if span.high is None and span.low is not None]:
        yield f"An open range such as {min(starts)}+ ends at {grid.last}."
    if ends := [span.high for span in divided if span.low is None and span.high is not None]:
        yield f"A range such as {min(ends)}- means {min(ends)} and under, and starts at {grid.first}."
    if plan.audience and (missing := grid.ages[plan.audience.missing & plan.covers.any(0)].tolist()):
        yield f"The audience leaves out ages {spell_ages(missing)}, so it is taken to have nobody there."


def on_group(plan: Plan, group: Group) -> Iterator[str]:
    features = {name: feature for name, feature in group.features.items() if feature.exact < 1}
    if not features:
        if len(group.ranges):
            yield "Every count is in an ad that lies inside one band, so the figures are exact."
        else:
            yield "No ad has a known age, so nothing could be put in a band."
        return
    yield from dict.fromkeys(_source(plan, group, name, feature) for name, feature in features.items())
    if edges := _blind_edges(plan, group):
        yield (
            f"No range starts or ends at the band edge{'s' * (len(edges) > 1)} {', '.join(edges)}, "
            "so the ads carry no direct information about the split there."
        )
    for name, feature in features.items():
        yield (
            f"{name}: {feature.exact:.0%} is in ads inside one band; expect about "
            f"{100 * feature.doubt:.2g}% to be in the wrong band."
        )
    if max(feature.doubt for feature in features.values()) > _MUCH_DOUBT:
        yield "The data say little about this split, so the intervals are wide: quote them with the figures."


def _source(plan: Plan, group: Group, name: str, feature: Feature) -> str:
    power = " (power {:.2f} +/- {:.2f})".format(*feature.power) if feature.power else ""
    if plan.sizes == "budget":
        silent = "Ad sizes are taken to follow budgets"
    elif len(group.ranges) == 1:
        silent = "All ads have the same range, which carries no information about ages inside it"
    else:
        silent = f"Ad sizes carry no usable information about ages{power}"
    match feature.source:
        case "sizes":
            who = f"they and the rates of {feature.teacher}" if feature.teacher else "they"
            return f"Ad sizes grow with the reach of their ranges{power}, so {who} shape the split of {name}."
        case "neighbours" if plan.sizes == "auto":
            return (
                f"The ranges do not overlap, so {name} is split by a smooth curve through their sizes. "
                "If the file is a report by age, --sizes reach narrows the intervals."
            )
        case "neighbours":
            return f"The ranges do not overlap, so {name} is split by a smooth curve through their sizes."
        case "audience":
            return f"{silent}, so the given audience shapes the split of {name}."
        case "rates":
            return (
                f"{silent}, so the rates of {feature.teacher} shape the split of {name}. "
                "A known --audience would be surer."
            )
        case "flat":
            return f"{silent}, so {name} is split evenly by year. A known --audience would be surer."
        case "exposure":
            return f"The split of {name} follows {plan.exposure}, times a rate that is fitted by age."
        case _:
            return (
                "This is the plain maximum-likelihood fit. It takes ads to differ by their ranges and by "
                "chance alone; if they differ more, its figures are noisy and its intervals too narrow."
            )


def _blind_edges(plan: Plan, group: Group) -> list[str]:
    """Edges between bands that some range crosses, and at which none starts or ends."""
    covers, ages = plan.covers[group.ranges], plan.grid.ages
    edge = np.diff(plan.grid.bands).any(0)
    blind = edge & covers[:, 1:].any(0) & ~np.diff(covers).any(0)
    return [f"{age}|{age + 1}" for age in ages[:-1][blind]]
