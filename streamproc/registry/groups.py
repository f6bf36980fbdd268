"""Values that need different readers are read in groups, and then put back in their order."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from streamproc.columns.kernel import Ints
from streamproc.decode.selector import Column, Rejects

Read = tuple[Mapping[str, Column], Rejects]
"""What `Format.read` returns."""


def in_order(parts: Sequence[tuple[Ints, Any]]) -> Any:
    """One column from the parts, whose rising rows cover it exactly."""
    if len(parts) <= 1:
        return parts[0][1] if parts else []
    joined = list(chain.from_iterable(values for _, values in parts))
    places = np.argsort(np.concatenate([rows for rows, _ in parts]), kind="stable")
    return list(map(joined.__getitem__, places.tolist()))


def merged(paths: Sequence[str], parts: Sequence[tuple[Ints, Read]]) -> Read:
    columns = {path: in_order([(rows, read[0][path]) for rows, read in parts]) for path in paths}
    return columns, {int(rows[row]): reason for rows, read in parts for row, reason in read[1].items()}


def refused(paths: Sequence[str], count: int, reason: str) -> Read:
    return {path: [None] * count for path in paths}, dict.fromkeys(range(count), reason)
