"""The race's five fields as Avro and Protobuf, and a registry that has their schemas."""

import base64
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager

import fastavro
import polars as pl
from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from benchmarks.race.loads import AD_ID, CAMPAIGN, PLACEMENT, REQUEST, TIME

FIELDS = {"ad_id": "string", "timestamp": "long", "campaign_id": "string", "request_id": "string"}
FIELDS["placement"] = "string"
AVRO = {"type": "record", "name": "Event", "fields": [{"name": k, "type": v} for k, v in FIELDS.items()]}
PROTOBUF = FileDescriptorProto(name="event.proto", syntax="proto3")
PROTOBUF.message_type.add(name="Event")
for number, (name, kind) in enumerate(FIELDS.items(), 1):
    PROTOBUF.message_type[0].field.add(
        name=name, number=number, type="TYPE_INT64" if kind == "long" else "TYPE_STRING"
    )


def _items(records: pl.DataFrame) -> list[dict[str, object]]:
    return records.select(AD_ID, TIME, CAMPAIGN, REQUEST, PLACEMENT).to_dicts()


def as_avro(records: pl.DataFrame) -> list[bytes]:
    schema, values = fastavro.parse_schema(AVRO), []
    for item in _items(records):
        fastavro.schemaless_writer(stream := io.BytesIO(), schema, item)
        values.append(b"\0\0\0\0\1" + stream.getvalue())
    return values


def as_protobuf(records: pl.DataFrame) -> list[bytes]:
    event = message_factory.GetMessages([PROTOBUF])["Event"]
    return [b"\0\0\0\0\2\0" + event(**item).SerializeToString() for item in _items(records)]


@contextmanager
def registry() -> Iterator[str]:
    """Its URL."""
    from tests.registry.mock_registry import MockRegistry

    with MockRegistry() as mock:
        mock.register("avro", {"schema": json.dumps(AVRO)})
        serialized = base64.b64encode(PROTOBUF.SerializeToString()).decode()
        mock.register("protobuf", {"schema": serialized, "schemaType": "PROTOBUF"})
        yield mock.url
