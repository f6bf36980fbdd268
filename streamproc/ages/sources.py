"""Finds the columns in a user's files, and reads them into what `standardize` takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from streamproc.ages import names
from streamproc.ages.ranges import AgeRange, parse_range
from streamproc.errors import InputError, SettingsError
from streamproc.files.header import fold
from streamproc.files.sieve import LABEL
from streamproc.files.table import LINE, Table
from streamproc.settings.files import FileSettings

_COUNTS = [*names.IMPRESSIONS, *(name for kind in names.FOLLOWERS for name in kind)]


@dataclass(frozen=True)
class Wanted:
    """The columns that the user named. What is left out is looked for under its usual names."""

    range_column: str | None = None
    features: Sequence[str] = ()
    exposure: str | None = None
    by: Sequence[str] = ()
    ad_column: str | None = None
    per_ad: bool = False


@dataclass(frozen=True)
class Ads:
    table: pl.DataFrame
    range_column: str
    features: list[str]
    exposure: str | None
    by: list[str]
    identity: list[str]
    """The columns that say which ad a row is."""
    notes: list[str]


def read_ads(path: Path, wanted: Wanted, settings: FileSettings, targeting: Path | None = None) -> Ads:
    named = filter(None, (wanted.range_column, wanted.exposure, wanted.ad_column))
    expected = [*named, *wanted.features, *wanted.by, *names.RANGE, *_COUNTS, "ad_id"]
    counts = Table(path, settings, expected)
    targets = counts if targeting is None else Table(targeting, settings, expected)
    age = _range_column(targets, wanted.range_column, hint=targeting is None)
    features, exposure = _features(counts, wanted)
    if not wanted.by or targeting is None:
        by, targeted_by = [counts.column(name, "--by") for name in wanted.by], []
    else:
        by = list(filter(None, map(counts.find, wanted.by)))
        targeted_by = [targets.column(name, "--by") for name in wanted.by if not counts.find(name)]

    # An ad's hours or days are one ad: they share whatever makes it differ from the others.
    time = counts.find(*names.TIME)
    summed = targeting is not None or time is not None
    ad = counts.find("ad_id") if summed or wanted.per_ad else None
    if wanted.ad_column or targeting is not None:
        ad = counts.column(wanted.ad_column or "ad_id", "--ad-column")
    identity = list(filter(None, (ad and counts.find("campaign_id"), ad)))
    own_age = [age] if targeting is None else []
    labels = list(dict.fromkeys([*identity, *by, *own_age]))
    money = [name for name in features.values() if not names.first_of(_COUNTS, [name])]
    currency = counts.find(*names.CURRENCY) if money else None
    if currency in (*labels, *features.values()):
        currency = None

    table = _read(
        counts,
        texts=[*labels, *filter(None, [currency])],
        few=[*by, *own_age],
        numbers={c: c in money and name != exposure for name, c in features.items()},
        age=age if own_age else None,
        lines=wanted.per_ad and ad is None,
        summed=bool(summed and ad),
        time=time if time not in (*labels, *features.values()) else None,
    )
    notes = counts.notes
    if currency and (kinds := table[currency].drop_nulls().n_unique()) > 1:
        notes.append(f"{counts.name} has {kinds} currencies: for sums of money, add --by '{currency}'")
    if summed and ad and currency:
        table = _sums([table.drop(currency)], labels)
    if targeting is not None:
        table = _joined(table, identity, targets, age, targeted_by, notes)
    if LINE in table.columns:
        table, identity = table.rename({LINE: f"input_{counts.source.unit}"}), [f"input_{counts.source.unit}"]
    # A feature goes by the name that it was asked for, which may differ from the file's in case.
    table = table.rename({column: name for name, column in features.items()})
    by = list(dict.fromkeys([*by, *targeted_by]))
    return Ads(table, age, list(features), exposure, by, list(dict.fromkeys([*identity, *by, age])), notes)


def read_audience(path: Path, settings: FileSettings) -> tuple[dict[str, float], list[str]]:
    """Each age's size, and notes. Rows with the same age, such as one for each gender, are added up."""
    table = Table(path, settings, [*names.RANGE, *names.AUDIENCE])
    columns = list(filter(None, table.columns))
    age = table.find(*names.RANGE) or columns[0]
    others = [column for column in columns if column != age]
    size = others[0] if len(others) == 1 else table.find(*names.AUDIENCE, *names.IMPRESSIONS)
    if size is None:
        raise InputError(f"{path} needs the columns 'age' and 'audience': how many people each age has")
    sizes = dict(_read(table, texts=[age], few=[], numbers={size: False}, age=age, summed=True).iter_rows())
    if ageless := sizes.pop(None, 0):
        table.notes.append(f"{path}: left out an audience of {ageless:,.10g} with no age")
    return sizes, table.notes


def _range_column(table: Table, name: str | None, hint: bool) -> str:
    if name is not None:
        return table.column(name, "--range-column")
    found = list(dict.fromkeys(filter(None, map(table.find, names.RANGE))))
    if len(found) > 1:
        raise InputError(f"{table.name} has both {found[0]!r} and {found[1]!r}: choose with --range-column")
    option = "--targeting to join a table of each ad's ages, or --range-column" if hint else "--range-column"
    return found[0] if found else table.column("age", option)


def _features(table: Table, wanted: Wanted) -> tuple[dict[str, str], str | None]:
    """Each feature's name with the file's column for it, and the name of the exposure."""
    features = {name: table.column(name, "--feature") for name in wanted.features}
    if wanted.exposure is None:
        asked = names.first_of(names.IMPRESSIONS, features.values())
        exposure = asked or table.find(*names.IMPRESSIONS)
    else:
        exposure = None if fold(wanted.exposure) == "none" else table.column(wanted.exposure, "--exposure")
    if not features:
        usual = [table.find(*kind) for kind in (names.IMPRESSIONS, *names.FOLLOWERS)]
        columns = list(filter(None, usual)) or [exposure or table.column("impressions", "--feature")]
        features = {column: column for column in columns}
    name_of = {column: name for name, column in features.items()}
    if exposure is not None and exposure not in name_of:
        name_of = {exposure: exposure, **name_of}
    return {name: column for column, name in name_of.items()}, exposure and name_of[exposure]


def _read(
    table: Table,
    *,
    texts: list[str],
    few: list[str],
    numbers: dict[str, bool],
    age: str | None,
    lines: bool = False,
    summed: bool = False,
    time: str | None = None,
) -> pl.DataFrame:
    """`few` are the texts with few distinct values, and `numbers` says which may be negative.

    If `summed`, rows with the same texts become one, so memory follows the ads and not their hours.
    `time` is read only because it tells the rows of an ad called Total from a total.
    """
    parts, checked = list[pl.DataFrame](), set()
    kind = {name: pl.Categorical(pl.Categories.random()) for name in few}
    signed = [name for name in numbers if numbers[name]]
    counts, times = [name for name in numbers if name not in signed], [time] if time else []
    for part in table.parts(
        texts=texts, counts=counts, numbers=signed, raw=times, coded=[age] if age else []
    ):
        part = part.drop(times).cast(kind)  # type: ignore[arg-type]
        for text in part[age].unique(maintain_order=True) if age else ():
            if age and text not in checked:
                checked.add(text)
                try:
                    parse_range(text)
                except ValueError as error:
                    where = table.where(part.filter(pl.col(age) == text)[LINE][0])
                    raise InputError(f"{where}: cannot read the age range {text[:60]!r}: {error}") from None
        parts.append(part if lines else part.drop(LINE))
        if summed and sum(map(len, parts)) > 3 * len(parts[0]):
            parts = [_sums(parts, texts)]
    if not parts:
        raise InputError(f"{table.name} has no rows of data")
    return _sums(parts, texts) if summed else pl.concat(parts)


def _sums(parts: list[pl.DataFrame], keys: list[str]) -> pl.DataFrame:
    return pl.concat(parts).group_by(keys, maintain_order=True).sum()


def _joined(
    ads: pl.DataFrame, identity: list[str], targets: Table, age: str, by: list[str], notes: list[str]
) -> pl.DataFrame:
    """Ads are matched by id, and by campaign too if both tables have one."""
    *campaign, ad = identity
    keys = {targets.column(ad, "--ad-column", otherwise=["ad_id"]): ad}
    if campaign and (own := targets.find(campaign[0])):
        keys[own] = campaign[0]
    facts = list(dict.fromkeys([age, *by]))
    if clash := set(facts) & set(ads.columns):
        raise SettingsError(f"both files have a column {clash.pop()!r}; rename that of {targets.name}")
    rows = _read(targets, texts=[*keys, *facts], few=facts, numbers={}, age=age, lines=True).rename(keys)
    on = list(keys.values())
    rows = rows.drop_nulls(ad)
    if rows.select(on).n_unique() < len(rows):
        rows = _agreeing(rows, on, age, by, targets)
    ads = ads.with_columns(pl.col(on).cast(pl.String))
    joined = ads.join(rows, on=on, how="left", nulls_equal=True, maintain_order="left")
    # A dated total reads like an ad's row, but is in no table of ads.
    is_total = joined[LINE].is_null() & joined[ad].str.contains(LABEL).fill_null(False)
    if is_total.any():
        label, joined = joined.filter(is_total)[ad][0], joined.filter(~is_total)
        notes.append(f"left out the rows of {label!r} as totals, since {targets.name} has no such ad")
    lost = joined.filter(pl.col(LINE).is_null())[ad]
    if len(lost) == len(joined):
        example = lost[0] if len(lost) else ads[ad][0]
        raise InputError(f"{targets.name} lists none of the ads, such as {example!r}; do the ids match?")
    notes += targets.notes
    if len(lost):
        notes.append(
            f"{targets.name} lacks {len(lost):,} of the ads, such as {lost[0]!r}: their age is unknown"
        )
    return joined.drop(LINE)


def _agreeing(rows: pl.DataFrame, on: list[str], age: str, by: list[str], targets: Table) -> pl.DataFrame:
    """One row an ad, where all that list it mean the same."""
    meanings: dict[AgeRange | None, int] = {}
    spellings = rows[age].cast(pl.String).fill_null("")
    numbers = {text: meanings.setdefault(parse_range(text), len(meanings)) for text in spellings.unique()}
    rows = rows.filter(
        rows.select(*on, *by, spellings.replace_strict(numbers).alias("<age>"))
        .to_struct()
        .is_first_distinct()
    )
    if len(again := rows.filter(~pl.struct(on).is_first_distinct())):
        raise InputError(
            f"{targets.where(again[LINE][0])}: the ad {again[on[0]][0]!r} is listed again with other "
            "targeting; keep one row for each ad"
        )
    return rows
