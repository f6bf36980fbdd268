"""What a backtest compares."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from pydantic import ValidationError

from streamproc.backtest.windows import Window
from streamproc.errors import SettingsError
from streamproc.estimate.fleet import Estimates
from streamproc.offline.history import DAY, Bucket, History
from streamproc.settings.base import spell_duration
from streamproc.settings.estimator import EstimatorSettings
from streamproc.settings.records import Side

Update = Callable[[Bucket], Estimates]

SIGMA_REFS = (0.05, 0.08, 0.14, 0.2, 0.3)
FORGETTING_MINS = (0.5, 0.9)  # for busy ads this bound decides, whatever sigma_ref is
FORGETTINGS = (0.9, 0.975)
WINDOWS = (3_600, DAY, 7 * DAY, 28 * DAY, 91 * DAY)


class Candidate(NamedTuple):
    name: str
    settings: EstimatorSettings | None
    """None for a trailing window."""
    options: str | None = None
    """What to add to the user's options to run it, or None if a worker cannot."""
    window: int | None = None
    pooled: bool = True

    def start(self, history: History) -> Update:
        if self.settings is None:
            return Window(history, self.window, event_share(history)).update
        fleet = history.fleet(self.settings)
        return lambda bucket: (bucket if self.pooled else bucket._replace(campaigns=None)).update(fleet)


def event_share(history: History) -> float:
    return history.settings.fields(Side.EVENTS).sample_rate


def candidates(
    history: History, current: EstimatorSettings, sigma_refs: Sequence[float], windows: Sequence[int]
) -> list[Candidate]:
    """The user's own settings first. Every other estimator differs from them only as its name says."""
    found: dict[str, Candidate] = {}
    for candidate in (*_estimators(history, current, sigma_refs), *_windows(history, windows)):
        found.setdefault(candidate.name, candidate)
    return list(found.values())


def _estimators(
    history: History, current: EstimatorSettings, sigma_refs: Sequence[float]
) -> Iterator[Candidate]:
    own = {name: getattr(current, name) for name in EstimatorSettings.model_fields}
    changes: list[dict[str, Any]] = [
        {"estimator": current.estimator},
        {"estimator": "bank"} | ({"as_printed": False} if current.as_printed else {}),
        *({"estimator": "adaptive", "sigma_ref": value} for value in sorted(sigma_refs or SIGMA_REFS)),
        {"estimator": "adaptive"},
        *({"estimator": "adaptive", "forgetting_min": value} for value in FORGETTING_MINS),
        *({"estimator": "static", "forgetting": value} for value in FORGETTINGS),
    ]
    for change in changes:
        with suppress(ValidationError):  # The user's other settings may rule a change out.
            settings = EstimatorSettings(**own | change)
            name = _name(settings, current)
            options = " ".join(_option(key, value) for key, value in change.items())
            if settings.estimator == "bank" and history.settings.has_campaigns:
                yield Candidate("bank, by campaign", settings, options)
                yield Candidate("bank, not pooled", settings, pooled=False)
            else:
                yield Candidate(name, settings, options)


def _name(settings: EstimatorSettings, current: EstimatorSettings) -> str:
    if settings.estimator == "static":
        return f"static, forgetting {settings.forgetting:g}"
    if settings.estimator != "adaptive":
        return settings.estimator
    if settings.forgetting_range != current.model_copy(update={"estimator": "adaptive"}).forgetting_range:
        return f"adaptive, forgetting_min {settings.forgetting_min:g}"
    return f"adaptive, sigma_ref {settings.sigma_ref:g}"


def _option(name: str, value: object) -> str:
    flag = name.replace("_", "-")
    return f"--no-{flag}" if value is False else f"--{flag} {value}"


def _windows(history: History, given: Sequence[int]) -> Iterator[Candidate]:
    bucket = history.bucket_seconds
    if uneven := [seconds for seconds in given if seconds % bucket]:
        raise SettingsError(
            f"--windows {spell_duration(uneven[0])} is not a multiple of the bucket, {spell_duration(bucket)}"
        )
    lengths = [seconds // bucket for seconds in sorted(given)]
    for length in lengths or [seconds // bucket for seconds in WINDOWS if seconds >= 4 * bucket][:2] or [4]:
        yield Candidate(f"trailing {spell_duration(length * bucket)}", None, window=length)
    yield Candidate("all the past", None)
