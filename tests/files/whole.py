import polars as pl

from streamproc.files.table import LINE


def read_whole(table, *, texts=(), counts=(), numbers=()):
    """All of a table's parts, in the file's order."""
    schema = (
        dict.fromkeys(texts, pl.String) | dict.fromkeys((*counts, *numbers), pl.Float64) | {LINE: pl.Int64}
    )
    parts = table.parts(texts=texts, counts=counts, numbers=numbers)
    return pl.concat([pl.DataFrame(schema=schema), *parts]).sort(LINE)
