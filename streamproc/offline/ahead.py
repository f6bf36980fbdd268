"""Overlaps two stages of work. polars, numpy and the kernels all release the GIL."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def ahead(parts: Iterable[T]) -> Iterator[T]:
    """The same parts. Another thread makes the next while the caller works on this one."""
    source = iter(parts)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, source, None)
        while (part := coming.result()) is not None:
            coming = thread.submit(next, source, None)
            yield part
