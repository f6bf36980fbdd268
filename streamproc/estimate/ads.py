"""A shard's ads: their keys, estimator state and latest estimates, in pages of 8,192 ads.

Keys are only appended, so their pages are written once. Expiry renumbers the ads and rewrites all.
"""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from streamproc.columns.arrays import grown
from streamproc.columns.index import Index
from streamproc.columns.kernel import Ints
from streamproc.columns.keys import split_keys
from streamproc.columns.texts import Texts
from streamproc.estimate.fleet import Estimates, Fleet
from streamproc.state.pages import Pages, Store, read_committed

PAGE = 8_192
LATEST = np.dtype([(name, "<f8") for name in Estimates._fields])


class Standing(NamedTuple):
    """One ad as last committed."""

    key: str
    state: np.void
    latest: np.void


class AdsView(NamedTuple):
    """Looks ads up in the committed pages, while the task goes on in another thread."""

    keys: Index
    state_type: np.dtype[Any]
    store: Store

    def find(self, keys: Texts) -> Iterator[Standing]:
        rows = np.unique(self.keys.find(keys))
        rows = rows[rows >= 0]
        for page in np.unique(rows // PAGE).tolist():
            states = np.frombuffer(read_committed(self.store, f"state/{page}") or b"", self.state_type)
            latest = np.frombuffer(read_committed(self.store, f"latest/{page}") or b"", LATEST)
            here = rows[rows // PAGE == page]
            for key, row in zip(self.keys.keys.take(here).to_list(), here % PAGE, strict=True):
                yield Standing(key, states[row : row + 1].copy()[0], latest[row : row + 1].copy()[0])


class Ads:
    def __init__(self, pages: Pages, fleet: Fleet, keep_latest: bool) -> None:
        self._pages, self.fleet = pages, fleet
        self.index = Index()
        for page in range(len(pages.names("keys"))):
            self.index.rows(Texts.split(pages.read(f"keys/{page}")))
        fleet.ads = self._load("state", fleet.ads.dtype)
        self._latest = self._load("latest", LATEST) if keep_latest else None
        self._saved_keys = len(self.index)
        self._changed: set[int] = set()

    def __len__(self) -> int:
        return len(self.index)

    def view(self, store: Store) -> AdsView:
        return AdsView(copy.copy(self.index), self.fleet.ads.dtype, store)

    def update(self, bucket: int, rows: Ints, impressions: Ints, events: Ints) -> Estimates:
        has_campaigns = split_keys(self.index.keys.take(slice(1)))[1] is not None
        campaigns = split_keys(self.index.keys.take(rows))[1] if has_campaigns else None
        numbers = None if campaigns is None else Index().rows(campaigns)
        estimates = self.fleet.update(bucket, rows, impressions, events, campaign=numbers)
        if self._latest is not None:
            self._latest = grown(self._latest, len(self.index))
            for name, column in estimates._asdict().items():
                self._latest[name][rows] = np.nan if column is None else column
        self._changed.update(np.flatnonzero(np.bincount(rows // PAGE)).tolist())
        return estimates

    def expire(self, last_seen_before: int) -> Texts:
        """Removes idle ads, and returns their keys."""
        keys = self.index.keys
        idle = self.fleet.ads["seen"][: len(keys)] < last_seen_before
        if idle.any():
            kept = np.flatnonzero(~idle)
            self.index = Index()
            self.index.rows(keys.take(kept))
            self.fleet.ads = self.fleet.ads[kept]
            self._latest = None if self._latest is None else self._latest[kept]
            for family in ("keys", "state", "latest"):
                for name in self._pages.names(family):
                    self._pages.delete(name)
            self._saved_keys, self._changed = 0, set(range(self._page_count))
        return keys.take(idle)

    def save(self) -> None:
        if self._saved_keys < len(self):
            for page in range(self._saved_keys // PAGE, self._page_count):
                self._pages.write(f"keys/{page}", self.index.keys.take(self._rows(page)).packed().data.data)
        for page in sorted(self._changed):
            self._pages.write(f"state/{page}", self.fleet.ads[self._rows(page)].tobytes())
            if self._latest is not None:
                self._pages.write(f"latest/{page}", self._latest[self._rows(page)].tobytes())
        self._saved_keys, self._changed = len(self), set()

    @property
    def _page_count(self) -> int:
        return -(-len(self) // PAGE)

    def _rows(self, page: int) -> slice:
        return slice(page * PAGE, min((page + 1) * PAGE, len(self)))

    def _load(self, family: str, dtype: np.dtype[Any]) -> npt.NDArray[Any]:
        column = np.zeros(len(self), dtype)
        for page in range(self._page_count):
            column[self._rows(page)].view(np.uint8)[:] = np.frombuffer(
                self._pages.read(f"{family}/{page}"), np.uint8
            )
        return column
