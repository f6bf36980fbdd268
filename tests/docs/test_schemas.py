import json
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator

from streamproc.columns.texts import Texts
from streamproc.decode.decoder import Decoder
from streamproc.estimate.fleet import ESTIMATORS, Fleet
from streamproc.publish.rows import Rows
from streamproc.registry.formats import formats
from streamproc.settings.records import Side
from streamproc.settings.worker import WorkerSettings
from tests.oracle_rows import HOUR, NEW_YEAR


def validator(name):
    schema = json.loads((Path(__file__).parents[2] / "docs" / f"{name}.schema.json").read_text("utf-8"))
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("campaign", ["", "spring\x01"])
def test_published_rows_have_exactly_the_schemas_fields(estimator, campaign):
    output, counts = validator("output"), np.array([[80_211, 0, 5, 10**10], [1, 3, 50, 0]])
    fleet = Fleet(WorkerSettings(estimator=estimator), bucket_seconds=HOUR, expiry_buckets=10)
    rows = Rows(
        keys=Texts.of([campaign + ad for ad in ("ad-7", "12", 'é"\n', "a|b")]),
        starts=np.full(4, NEW_YEAR),
        counts=counts,
        late=counts // 2,
        estimates=fleet.update(NEW_YEAR // HOUR, range(4), *counts),
        held=np.array([False, True, False, False]),
    )
    published = list(map(json.loads, rows.as_json().to_list()))
    assert len(published) == 4
    for row in published:
        output.validate(row)
        assert list(row) == [
            name for name in output.schema["properties"] if campaign or name != "campaign_id"
        ]
        assert set(output.schema["required"]) == row.keys() - {"campaign_id"}


IDS = [
    "ad-7",
    7,
    -7,
    "é😀",
    "x" * 1_024,
    "x" * 1_025,
    "",
    "a\0",
    "a\1",
    "__fallback__",
    1.5,
    True,
    None,
    ["a"],
]
TIMES = [
    *(NEW_YEAR * 1_000**power for power in range(4)),
    *(NEW_YEAR + 0.5, str(NEW_YEAR), "2026-01-01", "2026-01-01 00:00", "2026-01-01T01:00:00.25+01:00"),
    *(0, -1, 946_684_799, "1999-12-31T23:00:00Z", "yesterday", "", True, None, {}),
]


def test_the_input_schema_takes_the_records_that_the_worker_counts():
    schema, settings = validator("input"), WorkerSettings()
    records = [{"ad_id": ad, "timestamp": time, "more": [1]} for ad in IDS for time in TIMES]
    records += [*schema.schema["examples"], {"ad_id": "a"}, {"timestamp": NEW_YEAR}, [], "text"]
    values = Texts.of_bytes([json.dumps(record).encode() for record in records])
    decoder = Decoder([settings.fields(Side.IMPRESSIONS)], formats(settings))
    decoded = decoder.decode(values, NEW_YEAR + HOUR, values, np.zeros(len(values), np.int64))
    counted = [records[place] for place in decoded.seen[Side.IMPRESSIONS].places]
    assert len(counted) == 5 * 9 + 2
    assert list(filter(schema.is_valid, records)) == counted
