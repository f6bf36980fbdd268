"""Three machine operations that numba has no word for. They work only in kernels.

Like indexing, they check bounds only under NUMBA_BOUNDSCHECK=1.
Kernels that use them are cached by their own file's date: after a change here, clear `__pycache__`.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import numpy.typing as npt
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamproc.columns.kernel import Bytes

_operation = cast(Callable[[Callable[..., Any]], Any], intrinsic)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, length: Any = None) -> Any:
    fields = context.make_array(kind)(context, builder, array)
    if length is not None and context.enable_boundscheck:
        for edge in (index, length, builder.add(index, length)):
            cgutils.do_boundscheck(context, builder, edge, builder.add(fields.nitems, _INT64(1)))  # type: ignore[no-untyped-call]
    return builder.gep(fields.data, [index])


def _copy(_: Any, out: Any, to: Any, data: Any, start: Any, length: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        target = _address(context, builder, out, given[0], given[1], given[4])
        source = _address(context, builder, data, *given[2:])
        cgutils.raw_memcpy(builder, target, source, given[4], 1)  # type: ignore[no-untyped-call]

    return types.void(out, types.int64, data, types.int64, types.int64), emit


def _word_at(_: Any, data: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        address = _address(context, builder, data, given[0], given[1], _INT64(8))
        return builder.load(builder.bitcast(address, _INT64.as_pointer()), align=1)

    return types.uint64(data, types.int64), emit


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, given: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *given), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])  # To read, keep, as data.

    return types.void(array, types.int64), emit


copy_bytes: Callable[[Bytes, int, Bytes, int, int], None] = _operation(_copy)
"""`out[to:to + length] = data[start:start + length]`. On short texts it beats a loop."""

word_at: Callable[[Bytes, int], np.uint64] = _operation(_word_at)
"""The eight bytes from an index on, as a little-endian machine holds them."""

prefetch: Callable[[npt.NDArray[Any], int], None] = _operation(_prefetch)
"""Starts to bring an element into the cache. Any index is safe."""
