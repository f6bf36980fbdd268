"""Hourly click and conversion rates for millions of ads.

The library's names are imported on first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamproc.ages.standardize import standardize
    from streamproc.errors import InputError, SettingsError, StreamprocError
    from streamproc.estimate.fleet import Estimates, Fleet
    from streamproc.offline.library import estimate_rates
    from streamproc.settings.estimator import EstimatorSettings

__all__ = [
    "Estimates",
    "EstimatorSettings",
    "Fleet",
    "InputError",
    "SettingsError",
    "StreamprocError",
    "estimate_rates",
    "standardize",
]

_HOMES = {
    "Estimates": "estimate.fleet",
    "EstimatorSettings": "settings.estimator",
    "Fleet": "estimate.fleet",
    "InputError": "errors",
    "SettingsError": "errors",
    "StreamprocError": "errors",
    "estimate_rates": "offline.library",
    "standardize": "ages.standardize",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
