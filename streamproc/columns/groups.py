"""Splits rows by a whole number."""

import numpy as np

from streamproc.columns.kernel import Ints


def grouped(groups: Ints) -> list[tuple[int, Ints]]:
    """Each distinct value, rising, with the rows that have it, in their order."""
    if not len(groups):
        return []
    low, high = int(groups.min()), int(groups.max())
    if low == high:
        return [(low, np.arange(len(groups)))]
    # numpy sorts 16-bit numbers by radix, in linear time.
    order = np.argsort((groups - low).astype(np.min_scalar_type(high - low)), kind="stable")
    ranked = groups[order]
    cuts = np.flatnonzero(ranked[1:] != ranked[:-1]) + 1
    return list(zip(ranked[np.append(0, cuts)].tolist(), np.split(order, cuts), strict=True))
