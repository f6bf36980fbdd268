"""How loops are compiled. numba checks no bounds, so a kernel that reads foreign bytes checks its own."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

F = TypeVar("F", bound=Callable[..., Any])
Bytes = npt.NDArray[np.uint8]
Ints = npt.NDArray[np.int64]
Mask = npt.NDArray[np.bool_]

# Indexing with an unsigned number spares numba its test for a negative one.
at = np.uint64


class _Cache(FunctionCache):
    """numba loads its whole compiler before it looks in its cache, which takes a third of a second.

    Compiled code needs only the runtime. These are private names, so numba's version is bounded.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]


def kernel(function: F, **options: Any) -> F:
    """Compile on first use, keep the result on disk, and release the GIL."""
    compiled: Any = numba.njit(nogil=True, **options)(function)
    compiled._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(F, compiled)


def bare_kernel(function: F) -> F:
    """One that makes no arrays. It need not count references, which costs much in inlined steps."""
    return kernel(function, _nrt=False)


def inlined(function: F) -> F:
    """A step of kernels. Those in other files stay cached when it changes: clear `__pycache__`."""
    return cast(F, numba.njit(inline="always")(function))
