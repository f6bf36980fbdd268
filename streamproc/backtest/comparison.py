"""Runs every candidate through a history, and says which to use."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from streamproc.backtest.candidates import candidates
from streamproc.backtest.scoring import BANDS, DEVIANCE, EVENTS, FORECAST, ROWS, Score
from streamproc.errors import InputError
from streamproc.files.notes import counted
from streamproc.offline.history import History
from streamproc.offline.progress import Progress, silent
from streamproc.publish.rows import spell_time
from streamproc.settings.base import spell_duration
from streamproc.settings.estimator import EstimatorSettings

ALL = "all"
WATCHED_ADS = 3
FEW_EVENTS = 100


class Comparison:
    """Candidates run one after another, so memory is that of one estimator."""

    def __init__(
        self,
        history: History,
        current: EstimatorSettings,
        *,
        sigma_refs: Sequence[float] = (),
        windows: Sequence[int] = (),
        progress: Progress = silent,
    ) -> None:
        self.history = history
        numbers, tried = history.numbers, candidates(history, current, sigma_refs, windows)
        events = np.zeros(len(history.ads.ids))
        for counts in history.stretches():
            np.add.at(events, counts.ads, counts.events * (counts.buckets >= history.span.start))
        self.watched = np.argsort(-events, kind="stable")[: min(WATCHED_ADS, np.count_nonzero(events))]
        """The ads with most events, whose estimates are kept for plotting."""
        if not len(self.watched):
            raise InputError("there are no events to forecast: check the input, --from and --until")

        scores: list[Score] = []

        def done(bucket: int) -> None:
            progress(
                "Comparing",
                (len(scores) + np.searchsorted(numbers, bucket, "right") / len(numbers)) / len(tried),
            )

        for candidate in tried:
            scores.append(Score(history, candidate, self.watched, done))
            if not scores[0].by_band[:, EVENTS].any():
                raise InputError(
                    "there is nothing to forecast: no ad has events after its first bucket with impressions. "
                    "Give a longer history, or a shorter --bucket"
                )
        self.current = scores[0]
        self.ranking = sorted(scores, key=lambda score: score.deviance)
        self.best = next(score for score in self.ranking if score.candidate.options)
        """The best that a worker can run."""

    def table(self) -> pl.DataFrame:
        """A row for each candidate, best first, over all rows and then for each band of volume."""
        bands = [(ALL, slice(None)), *((name, slice(i, i + 1)) for i, name in enumerate(BANDS))]
        rows = [
            {
                "estimator": score.candidate.name,
                "impressions": name,
                "rows": int(sums[ROWS]),
                "deviance": sums[DEVIANCE] / sums[ROWS],
                "relative_deviance": _ratio(sums[DEVIANCE], self.current.by_band[band, DEVIANCE].sum()),
                "calibration": _ratio(sums[FORECAST], sums[EVENTS]),
                "coverage": score.covered[band].sum() / score.sampled[band].sum(),
                "options": score.candidate.options,
            }
            for name, band in bands
            for score in self.ranking
            if (sums := score.by_band[band].sum(axis=0))[ROWS]
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def scope(self) -> str:
        seconds, totals = self.history.bucket_seconds, self.current.by_band.sum(axis=0)
        numbers = self.history.numbers[self.history.numbers >= self.history.span.start]
        ads = len(self.history.ads.ids)
        return (
            f"{counted(round(totals[ROWS]), 'forecast{s}')} of {counted(round(totals[EVENTS]), 'event{s}')}, "
            f"for {counted(ads, 'ad{s}')} "
            f"in buckets of {spell_duration(seconds)}, from {spell_time(int(numbers[0]) * seconds)} "
            f"to {spell_time(int(numbers[-1] + 1) * seconds)}"
        )

    def options(self) -> str:
        """The settings to use, on top of those that the backtest was given."""
        bucket = self.history.bucket_seconds
        widened = f" --bucket {spell_duration(bucket)}" * (bucket != self.history.settings.bucket)
        return f"{self.best.candidate.options}{widened}"

    def advice(self) -> list[str]:
        best, current, leader = self.best, self.current, self.ranking[0]
        if best is current:
            lines = [
                f"The present settings ({current.candidate.name}) are the best of those that can be run."
            ]
        else:
            lead, noise = current.deviance - best.deviance, 2 * best.noise(current)
            lines = [
                f"They have {lead / current.deviance:.1%} less deviance than the present settings "
                f"({current.candidate.name}), give or take {noise / current.deviance:.1%}"
                + ("." if lead > noise else ", so the lead may be chance.")
            ]
        if leader.deviance < 0.999 * best.deviance:
            gain = 1 - leader.deviance / best.deviance
            lines.append(
                f'"{leader.candidate.name}", shown for comparison, has {gain:.1%} less than they do.'
            )
        if best.candidate.name.startswith("bank"):
            paper = next(s for s in self.ranking if s.candidate.options and "bank" not in s.candidate.name)
            lines.append(f"The best of the paper's estimators is {paper.candidate.options}")
        if current.by_band[:, EVENTS].sum() < FEW_EVENTS:
            lines.append(f"With fewer than {FEW_EVENTS} events, the ranking says little.")
        return lines


def _ratio(above: float, below: float) -> float | None:
    return above / below if below > 0 else None
