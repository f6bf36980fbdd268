"""Two things that numpy lacks: rows split by a whole number, and arrays that grow."""

from typing import Any, TypeVar, cast

import numpy as np
import numpy.typing as npt

from streamproc.columns.kernel import Ints

A = TypeVar("A", bound=npt.NDArray[Any])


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


def grown(array: A, size: int) -> A:
    """`array`, or a longer copy padded with zeros, with room for `size` elements."""
    if len(array) >= size:
        return array
    # The spare part of a large array takes no memory until it is written.
    longer = np.zeros(size + size // 2, array.dtype)
    longer.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    return cast(A, longer)
