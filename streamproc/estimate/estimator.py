"""What an estimator is. To add one, write a module with such a class and list it in `fleet.ESTIMATORS`."""

from typing import ClassVar, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from streamproc.columns.kernel import Ints
from streamproc.settings.estimator import EstimatorSettings

Floats = npt.NDArray[np.float64]
Ads = npt.NDArray[np.void]


class Batch(NamedTuple):
    """One bucket's evidence. A row with no impressions has no events either, and must move nothing."""

    bucket: int
    rows: Ints
    impressions: Floats
    events: Floats
    carried: Floats
    """How many of the events came in earlier buckets, which had no impressions."""
    shard: Ints
    campaign: Ints | None
    prior_impressions: Floats
    """By shard. With the setting `prior_events`, it is the Gamma prior of that shard's ads."""


class Beliefs(NamedTuple):
    """For each row, the rate's mean and its variance over the mean squared. The caller owns the arrays."""

    mean: Floats
    relative_variance: Floats
    forgetting: Floats | None


class Estimator(Protocol):
    fields: ClassVar[npt.DTypeLike]
    """An ad's state, as a list of structured fields. All zero is a new ad."""

    def __init__(self, settings: EstimatorSettings, bucket_seconds: int) -> None: ...

    def step(self, ads: Ads, batch: Batch) -> Beliefs:
        """Move `ads[batch.rows]` on by one bucket."""
        ...
