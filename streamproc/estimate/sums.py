"""Sums that do not depend on the order of their terms.

Ads reach a bucket in an order that depends on how Kafka cut its batches, and a float sum would differ
in its last bits from run to run. So terms are cut into three fixed-point limbs and added as integers.
That is exact to 2^-56 a term, for up to 2^27 terms in a group.
"""

import numpy as np

from streamproc.columns.kernel import Ints, kernel
from streamproc.estimate.estimator import Floats

HIGH, MIDDLE, LOW = 2.0**16, 2.0**-20, 2.0**-56
LARGEST = 2.0**52  # larger terms count as this much, so that no limb can overflow


@kernel
def group_sums(group: Ints, terms: Floats, groups: int) -> Floats:
    """The sum of the non-negative `terms` for each value of `group` in `range(groups)`."""
    limbs = np.zeros((groups, 3), np.int64)
    for i in range(len(group)):
        rest = min(terms[i], LARGEST)
        high = int(rest / HIGH)
        rest -= high * HIGH
        middle = int(rest / MIDDLE)
        limbs[group[i], 0] += high
        limbs[group[i], 1] += middle
        limbs[group[i], 2] += int((rest - middle * MIDDLE) / LOW)
    sums = np.empty(groups)
    for g in range(groups):
        sums[g] = limbs[g, 0] * HIGH + limbs[g, 1] * MIDDLE + limbs[g, 2] * LOW
    return sums
