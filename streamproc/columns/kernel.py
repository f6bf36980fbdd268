"""How loops are compiled. numba checks no bounds, so a kernel that reads foreign bytes checks its own."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt

F = TypeVar("F", bound=Callable[..., Any])
Bytes = npt.NDArray[np.uint8]
Ints = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]

# Indexing with an unsigned number spares numba its test for a negative one.
at = np.uint64


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk, and release the GIL."""
    return cast(F, numba.njit(cache=True, nogil=True)(function))


def inlined(function: F) -> F:
    """A step of the kernels in the same file. The cache does not notice changes in another."""
    return cast(F, numba.njit(inline="always")(function))
