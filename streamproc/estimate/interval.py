"""The 90% interval: the 5% and 95% points of the Gamma distribution with a given mean and variance.

With s the standard deviation over the mean, log(point / mean) / s is smooth in s, so a polynomial
gives it to 1e-5 for s up to 2, at a small part of the cost of inverting the incomplete gamma function.
A wider belief counts as s = 2: further out, the 95% point falls, in the end below the mean.
"""

import math

from streamproc.columns.kernel import kernel
from streamproc.estimate.estimator import Floats

WIDEST = 4.0

# Least-squares fits to scipy.special.gammaincinv on Chebyshev nodes, highest power first.
LOWER = (
    -0.0145111234, 0.147380128, -0.604455677, 1.25409148, -1.35242844,
    0.797204978, -0.471755088, -0.29139504, -0.789619046, -1.6447156,
)  # fmt: skip
UPPER = (
    -1.12469834e-05, -1.75704985e-05, 0.000580502487, -0.00105653728, -0.00883224112,
    0.054794041, -0.160704827, 0.351810451, -0.784226459, 1.64485266,
)  # fmt: skip


@kernel
def bound(mean: Floats, lower: Floats, upper: Floats) -> None:
    """In place: `upper` arrives holding the relative variance. All three leave no greater than 1."""
    for i in range(len(mean)):
        s = math.sqrt(min(upper[i], WIDEST))
        down = up = 0.0
        for power in range(len(LOWER)):
            down, up = down * s + LOWER[power], up * s + UPPER[power]
        lower[i] = min(mean[i] * math.exp(down * s), 1.0)
        upper[i] = min(mean[i] * math.exp(up * s), 1.0)
        mean[i] = min(mean[i], 1.0)
