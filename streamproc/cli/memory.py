"""Keeps freed memory in the process.

Each fetch and each step on a column makes buffers of some megabytes. glibc hands those back to the kernel
at once and has them faulted in again, which costs a fifth of a worker's time.
"""

import ctypes

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8


def reuse_freed_memory() -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_TOP_PAD, 16 << 20)
        mallopt(_M_ARENA_MAX, 1)  # What one thread frees, another can use.
