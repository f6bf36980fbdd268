"""The spellings of an age range. Both ends are whole years and belong to the range."""

import re
import unicodedata
from typing import NamedTuple

OLDEST = 130

_UNKNOWN = re.compile(
    r"-*|\?|n/?a|nan|null|none|\(?not (set|specified)\)?|unknown|undetermined|unspecified"
    r"|desconhecid[oa]|desconocid[oa]|indeterminad[oa]|inconnue?|unbekannt"
)
_NOISE = re.compile(r"\b(age range|age[ds]?|years?( old)?|yrs?|anos|años|ans|jahre)\b|^(de|from)\b")
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-")
_LOW, _HIGH = r"(?P<low>\d{1,9})", r"(?P<high>\d{1,9})"
_TO = r" ?(-|to|a|à|bis|\.\.| ) ?"
_UPWARD = r" ?(\+\+?|plus|up|(and|or|&) (over|older|up|above|more)|ou mais|o más|et plus)"
# "over 65" and "-18" are left out: each is used both with and without the age that it names.
_FORMS = [
    re.compile(form)
    for form in (
        rf"{_LOW}{_TO}{_HIGH}",
        r"(?P<high>(?P<low>\d{1,9}))(\.0)?",
        rf"{_LOW}{_UPWARD}",
        rf"{_LOW}{_TO}(?P<through>\d{{1,9}}){_UPWARD}",
        rf"(\+|>=|≥) ?{_LOW}",
        r"> ?(?P<above>\d{1,9})",
        rf"{_HIGH} ?(-|(and|or|&) (under|younger|below))",
        rf"(<=|≤|up to) ?{_HIGH}",
        r"(<|under) ?(?P<below>\d{1,9})",
        "all|any",
    )
]


class AgeRange(NamedTuple):
    """An end that is None is open."""

    low: int | None
    high: int | None


def parse_range(text: str | None) -> AgeRange | None:
    """The range that `text` spells, None for an unknown age, or a ValueError that says what is wrong.

    >>> parse_range("18 a 24"), parse_range("18 - 65+"), parse_range("17-"), parse_range("Unknown")
    (AgeRange(low=18, high=24), AgeRange(low=18, high=None), AgeRange(low=None, high=17), None)
    """
    plain = unicodedata.normalize("NFKC", text or "").casefold().translate(_DASHES).replace("_", " ")
    bare = " ".join(_NOISE.sub(" ", plain.strip()).split())
    if _UNKNOWN.fullmatch(bare) and (bare or not plain.strip()):
        return None
    match = next(filter(None, (form.fullmatch(bare) for form in _FORMS)), None)
    if match is None:
        raise ValueError("write it as 18-24, 25, 65+ or 17- (17 and under), or leave it blank if unknown")
    ages = {name: int(digits) for name, digits in match.groupdict().items()}
    low = ages["above"] + 1 if "above" in ages else ages.get("low")
    high = ages["below"] - 1 if "below" in ages else ages.get("high")
    if max([low or 0, *ages.values()]) > OLDEST:
        raise ValueError(f"ages go up to {OLDEST}; write a range with no upper end as 65+")
    if (low or 0) > ages.get("through", OLDEST if high is None else high):
        raise ValueError("it ends before it starts; put the lower age first")
    return AgeRange(low, high)


def spell_ages(ages: list[int]) -> str:
    """Rising ages as runs, such as `13-17, 21`."""
    starts = [age for age in ages if age - 1 not in ages]
    ends = [age for age in ages if age + 1 not in ages]
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(starts, ends, strict=True))
