"""An ad's key: its id or, with a campaign field, its campaign, `CAMPAIGN_MARK` and its id.

Some platforms number ads within each campaign, so there the id alone does not name an ad.
"""

from collections.abc import Sequence

import numpy as np

from streamproc.columns.texts import Texts, as_bytes

CAMPAIGN_MARK = "\x01"
MAX_ID_BYTES = 1_024
FALLBACK_ID = "__fallback__"


def join_ids(parts: Sequence[Texts]) -> Texts:
    """One id from several fields, as `ad-7|slot-3`. A backslash escapes `|` and itself."""
    if len(parts) == 1:
        return parts[0]
    packed = (part.packed().data.tobytes() for part in parts)
    return _joined([Texts.split(data.replace(b"\\", b"\\\\").replace(b"|", b"\\|")) for data in packed], "|")


def make_keys(ids: Texts, campaigns: Texts | None) -> Texts:
    return ids if campaigns is None else _joined([campaigns.packed(), ids.packed()], CAMPAIGN_MARK)


def split_keys(keys: Texts) -> tuple[Texts, Texts | None]:
    """The ids, and the campaigns if the keys have them."""
    if not len(keys) or CAMPAIGN_MARK.encode() not in (keys[0] or b""):
        return keys, None
    keys = keys.packed()
    marks = np.flatnonzero(keys.data == ord(CAMPAIGN_MARK))
    return Texts(keys.data, marks + 1, keys.ends), Texts(keys.data, keys.starts, marks)


def _joined(parts: Sequence[Texts], separator: str) -> Texts:
    """Each row's parts are taken in turn, and packed with the separator after each."""
    shifts = np.cumsum([0, *(len(part.data) for part in parts[:-1])])
    starts = (np.column_stack([part.starts for part in parts]) + shifts).ravel()
    ends = (np.column_stack([part.ends for part in parts]) + shifts).ravel()
    data = as_bytes(np.concatenate([part.data for part in parts]))
    every, width = Texts(data, starts, ends).packed(ord(separator)), len(parts)
    return Texts(every.data, every.starts[::width].copy(), every.ends[width - 1 :: width].copy())
