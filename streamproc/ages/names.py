"""What ad platforms call the columns that `standardize` looks for, the likeliest first."""

from collections.abc import Iterable

from streamproc.files.header import fold

RANGE = (
    *("age", "age_range", "age_bracket", "age_group", "age_band", "ages", "age_targeting", "target_age"),
    *("idade", "faixa de idade", "faixa etária", "edad", "âge", "alter", "range", "band"),
)
IMPRESSIONS = ("impressions", "impr.", "imps", "impressões", "impresiones", "impressionen")
CLICKS = ("clicks", "link clicks", "cliques", "cliques no link", "clics", "klicks", "clicks (all)")
FOLLOWERS = (CLICKS, ("events",), ("conversions", "conversões", "conversiones"))
TIME = ("bucket_start", "hour", "day", "date", "date_start", "dia")
AUDIENCE = ("audience", "population", "people", "share", "weight", "size", "count", "reach")
CURRENCY = ("currency", "currency code", "moeda")


def first_of(names: Iterable[str], columns: Iterable[str]) -> str | None:
    folded = {fold(column): column for column in columns}
    return next((folded[fold(name)] for name in names if fold(name) in folded), None)


def is_event(column: str) -> bool:
    """Whether it counts what an impression may lead to, so that its rate reads well as a percentage."""
    return any(first_of(kind, [column]) for kind in FOLLOWERS)
