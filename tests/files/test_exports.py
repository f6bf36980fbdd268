import json

import polars as pl

from streamproc.files.table import Table
from tests.files.whole import read_whole


def test_every_real_export_gives_its_true_totals(shared_data):
    exports = json.loads((shared_data / "exports" / "expected.json").read_text())
    assert exports
    for name, truth in exports.items():
        table = Table(shared_data / "exports" / name)
        features = {truth[f"{kind}_column"]: truth[kind] for kind in ("impressions", "clicks") if truth[kind]}
        for key in filter(None, (truth["key_column"], truth["age_column"])):
            for kind in ("counts", "numbers"):
                rows = read_whole(table, texts=[key], **{kind: list(features)})
                assert len(rows) == truth["rows"], name
                assert {column: rows[column].sum() for column in features} == features, name
        if truth["age_column"]:
            by_age = dict(rows.group_by(key).agg(pl.sum(truth["impressions_column"])).rows())
            assert by_age == {age: sums["impressions"] for age, sums in truth["by_age"].items()}, name
