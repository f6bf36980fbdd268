"""An ad's key: its id or, with a campaign field, its campaign, `CAMPAIGN_MARK` and its id.

Some platforms number ads within each campaign, so there the id alone does not name an ad.
"""

from collections.abc import Sequence

import numpy as np

from streamproc.columns.texts import Texts

CAMPAIGN_MARK = "\x01"
MAX_ID_BYTES = 1_024
FALLBACK_ID = "__fallback__"


def join_ids(parts: Sequence[Texts]) -> Texts:
    """One id from several fields, as `ad-7|slot-3`. A backslash escapes `|` and itself."""
    if len(parts) == 1:
        return parts[0]
    escaped = (
        str(part.packed().data.data, "utf-8").replace("\\", "\\\\").replace("|", "\\|").split("\0")[:-1]
        for part in parts
    )
    return Texts.of(list(map("|".join, zip(*escaped, strict=True))))


def make_keys(ids: Texts, campaigns: Texts | None) -> Texts:
    if campaigns is None:
        return ids
    return Texts.of(list(map(CAMPAIGN_MARK.join, zip(campaigns.to_list(), ids.to_list(), strict=True))))


def split_keys(keys: Texts) -> tuple[Texts, Texts | None]:
    """The ids, and the campaigns if the keys have them."""
    if not len(keys) or CAMPAIGN_MARK.encode() not in (keys[0] or b""):
        return keys, None
    keys = keys.packed()
    marks = np.flatnonzero(keys.data == ord(CAMPAIGN_MARK))
    return Texts(keys.data, marks + 1, keys.ends), Texts(keys.data, keys.starts, marks)
