import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import count
from uuid import UUID

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaReference
from hypothesis import given
from hypothesis import strategies as st

from streamproc.columns.texts import Texts
from streamproc.registry.avro import AvroValues
from streamproc.registry.client import Schema
from tests.registry.mock_registry import record

MOMENT, SECONDS = datetime(2026, 1, 1, tzinfo=UTC), 1_767_225_600


def test_each_value_is_read_with_the_schema_that_wrote_it(registry, read):
    first = registry.avro(record(ad_id="string", user="string", timestamp="long"))
    second = record(timestamp="long", ad_id=["null", "long", "string"])
    second["fields"].insert(0, {"name": "weight", "type": "int", "default": 5})
    third = record(timestamp="long")
    third["fields"].append({"name": "creative", "type": "string", "aliases": ["ad_id"]})
    values = [
        first({"ad_id": "é", "user": "u", "timestamp": 1}),
        registry.avro(second)({"ad_id": 7, "timestamp": 2}),
        registry.avro(third)({"creative": "c", "timestamp": 3}),
        registry.avro(second)({"ad_id": None, "timestamp": 4, "weight": 0}),
        first({"ad_id": "a\0b", "user": "", "timestamp": -(2**63)}),
    ]
    assert read(values, "ad_id", "timestamp", "weight") == [
        ("é", 1, None),
        (7, 2, 5),
        ("c", 3, None),
        (None, 4, 0),
        ("a\0b", -(2**63), None),
    ]


def test_references_are_followed_also_from_a_union_at_the_top(registry, read):
    def refer(schema, *references):
        listed = [reference.to_dict() for reference in references]
        registry.register(f"types/{schema['name']}", {"schema": json.dumps(schema), "references": listed})
        return SchemaReference(schema["name"], f"types/{schema['name']}", 1)

    ad = refer(record("ads.Ad", id="string", price="double"))
    view, click = refer(record("View", ad="ads.Ad"), ad), refer(record("Click", x="int", ad="ads.Ad"), ad)
    write = registry.avro(["View", "Click"], [view, click])
    values = [
        write(("Click", {"x": 1, "ad": {"id": "a", "price": 0.5}})),
        write(("View", {"ad": {"id": "b", "price": 2.0}})),
    ]
    assert read(values, "ad.id", "ad.price", "x") == [("a", 0.5, 1), ("b", 2.0, None)]


def test_a_reference_is_looked_up_in_the_context_of_the_schema_that_makes_it(registry, read):
    def register(subject, schema, **references):
        listed = [{"name": name, "subject": place, "version": 1} for name, place in references.items()]
        return registry.register(subject, {"schema": json.dumps(schema), "references": listed})["id"]

    register("ad", record("Ad", campaign="string", id="string"))
    register(":.shared:ad", record("Ad", id="string", campaign="string"))
    register(":.shared:slot", record("Slot", ad="Ad"), Ad="ad")
    number = register("views", record(slot="Slot"), Slot=":.shared:slot")
    assert read([number.to_bytes(5) + b"\2a\2c"], "slot.ad.id") == [("a",)]


@pytest.mark.parametrize(
    ("kind", "logical", "value"),
    [
        ("long", "timestamp-millis", MOMENT),
        ("long", "timestamp-micros", MOMENT),
        ("long", "timestamp-nanos", SECONDS * 10**9),
        ("long", "local-timestamp-millis", SECONDS * 1000),
        ("int", "date", date(2026, 1, 1)),
        ("double", "none", SECONDS + 0.5),
        ("string", "none", "2026-01-01T01:00:00+01:00"),
    ],
)
def test_every_kind_of_time_gives_the_same_second(registry, observe, kind, logical, value):
    write = registry.avro(record(ad_id="string", timestamp={"type": kind, "logicalType": logical}))
    assert observe([write({"ad_id": "a", "timestamp": value})]) == ([("a", SECONDS, 1)], {})


def test_enums_booleans_uuids_decimals_and_maps_serve_as_fields(registry, observe):
    ad = UUID(int=7)
    schema = record(
        ad_id={"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"},
        timestamp="long",
        type={"type": "enum", "name": "Type", "symbols": ["VIEW", "CLICK"]},
        bot="boolean",
        n={"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
        labels={"type": "map", "values": "string"},
    )
    good = {"ad_id": ad.bytes, "timestamp": SECONDS, "type": "CLICK", "bot": False, "n": Decimal(3)}
    good["labels"] = {"x": "y", "site": "s"}
    changes = [{}, {"type": "VIEW"}, {"bot": True}, {"labels": {}}]
    values = [registry.avro(schema)(good | change) for change in changes]
    filters = ("type=CLICK", "bot=false", "labels.site=s")
    assert observe(values, filter=filters, count_field="n") == ([(str(ad), SECONDS, 3)], {})


def test_entries_of_maps_floats_and_uuids_are_read_without_decoding_whole_values(registry, read, monkeypatch):
    entry = record("Entry", id={"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"}, x="float")
    write = registry.avro(
        record(labels={"type": "map", "values": ["null", "string", entry]}, timestamp="double")
    )
    ad = UUID("0123abcd-4567-89ef-fedc-ba9876543210")
    labels = [
        {"a": "short", "ad_id": "é", "ad_idx": "long", "ad_ie": "near"},
        {"é": {"id": ad.bytes, "x": 0.5}, "ad_id": None},
        {"": "empty", "é": "flat"},
        {},
    ]
    values = [write({"labels": some, "timestamp": 1.5}) for some in labels]
    monkeypatch.delattr(fastavro, "schemaless_reader")
    assert read(values, "labels.ad_id", "labels.é.id", "labels.é.x", "timestamp") == [
        ("é", None, None, 1.5),
        (None, str(ad), 0.5, 1.5),
        *[(None, None, None, 1.5)] * 2,
    ]


def test_of_a_key_that_a_map_repeats_the_last_entry_holds(registry, read):
    header = registry.avro(record(labels={"type": "map", "values": ["null", "string"]}))({"labels": {}})[:5]
    x, y, null = b"\2k\2\2x", b"\2k\2\2y", b"\2k\0"
    values = [header + b"\4" + entries + b"\0" for entries in (x + y, x + null, null + x)]
    assert read(values, "labels.k") == [("y",), (None,), ("x",)]


def test_a_cut_value_cannot_borrow_from_its_neighbour(registry, read):
    write = registry.avro(record(ad_id="string", timestamp="long"))
    good = write({"ad_id": "ad-1", "timestamp": SECONDS})
    bad = "the value is not Avro of its schema, number 1"
    assert read([good[:-2], good, good + b"\0", good[:5], good], "ad_id") == [
        bad,
        ("ad-1",),
        bad,
        bad,
        ("ad-1",),
    ]


def test_endless_arrays_and_bottomless_records_are_rejected(registry, read):
    write = registry.avro(
        record(x="double", nulls={"type": "array", "items": "null"}, next=["null", "Impression"])
    )
    good = write({"x": 0.0, "nulls": [None] * 3, "next": None})
    endless = good[:13] + b"\xfe" + b"\xff" * 7 + b"\x7f\0\0"
    bottomless = good[:5] + (bytes(9) + b"\2") * 100_000 + bytes(10)
    assert [type(row) for row in read([endless, bottomless, good], "x")] == [str, str, tuple]


def test_arrays_in_blocks_that_state_their_size_are_passed(registry, read):
    write = registry.avro(record(tags={"type": "array", "items": "int"}, ad_id="string"))
    header = write({"tags": [], "ad_id": ""})[:5]
    assert read([header + b"\3\4\2\2" + b"\2\6" + b"\0" + b"\2a"], "ad_id", "tags") == [("a", [1, 1, 3])]


SIMPLE = {
    "null": st.none(),
    "boolean": st.booleans(),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32, allow_nan=False),
    "double": st.floats(allow_nan=False),
    "string": st.text(max_size=4),
    "bytes": st.binary(max_size=4),
}
PATHS = ["a", "b", "c", "a.a", "a.b", "b.a", "c.c", "b.b.a"]


def any_type(draw, names, depth, kind=None):
    """A schema, and a strategy for its values."""
    kinds = [*SIMPLE, "enum", "fixed"] + ["record", "union", "array", "map"] * 2 * bool(depth)
    kind, name = kind or draw(st.sampled_from(kinds)), f"T{next(names)}"
    if kind in SIMPLE:
        return kind, SIMPLE[kind]
    if kind == "enum":
        return {"type": kind, "name": name, "symbols": ["X", "Y"]}, st.sampled_from("XY")
    if kind == "fixed":
        return {"type": kind, "name": name, "size": 3}, st.binary(min_size=3, max_size=3)
    if kind == "record":
        fields = {key: any_type(draw, names, depth - 1) for key in draw(st.permutations("abc"))}
        schema = record(name, **{key: field[0] for key, field in fields.items()})
        return schema, st.fixed_dictionaries({key: field[1] for key, field in fields.items()})
    if kind == "union":
        chosen = st.lists(st.sampled_from(["null", "long", "string", "record"]), min_size=1, unique=True)
        schemas, values = zip(*(any_type(draw, names, depth, branch) for branch in draw(chosen)), strict=True)
        return list(schemas), st.one_of(values)
    schema, values = any_type(draw, names, depth - 1)
    if kind == "array":
        return {"type": kind, "items": schema}, st.lists(values, max_size=3)
    return {"type": kind, "values": schema}, st.dictionaries(st.sampled_from("abz"), values, max_size=2)


def by_fastavro(schema, value, path):
    stream = io.BytesIO(value)
    found = fastavro.schemaless_reader(stream, schema, handle_unicode_errors="surrogateescape")
    assert stream.read() == b""
    for name in path.split("."):
        found = found.get(name) if isinstance(found, dict) else None
    return found.decode(errors="surrogateescape") if isinstance(found, bytes) else found


@given(st.data())
def test_any_schema_reads_as_in_fastavro_and_damage_stays_in_its_value(data):
    schema, records = any_type(data.draw, count(), 3, "record")
    values, whole = [], []
    for item in data.draw(st.lists(records, min_size=1, max_size=5)):
        fastavro.schemaless_writer(stream := io.BytesIO(), schema, item)
        value = stream.getvalue()
        cut = data.draw(st.integers(0, len(value)))
        whole.append(len(values))
        values += [value, value[:cut] + data.draw(st.binary(max_size=2)) + value[cut + 1 :]]
    columns, rejects = AvroValues(1, Schema("AVRO", json.dumps(schema), {}), PATHS).read(
        Texts.of_bytes(values)
    )
    assert not rejects.keys() & set(whole)
    for path in PATHS:
        wanted = [None if row in rejects else by_fastavro(schema, v, path) for row, v in enumerate(values)]
        assert repr(columns[path]) == repr(wanted)
