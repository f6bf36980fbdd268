import base64

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from streamproc.columns.texts import Texts
from streamproc.registry.client import Schema
from streamproc.registry.protobuf import ProtobufValues
from tests.registry.mock_registry import compile_proto

SECONDS = 1_767_225_600
PROTO3 = 'syntax = "proto3"; '
ADS = compile_proto(
    PROTO3
    + """package ads;
    import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
    import "google/type/date.proto"; import "common.proto";
    message Event {
      enum Type { VIEW = 0; CLICK = 1; }
      string ad_id = 1; int64 timestamp = 2; Type type = 3; int32 n = 4; optional int32 maybe = 5;
      bool bot = 6; int64 id = 7; google.protobuf.Timestamp at = 8; google.protobuf.Int64Value boxed = 9;
      common.Ad ad = 10; oneof source { string site = 11; int32 app = 12; }
      map<string, string> labels = 13; repeated string tags = 14; bytes raw = 15; google.type.Date day = 16;
    }
    message Other { int64 timestamp = 1; message A { } message Inner { string ad_id = 2; } }""",
    common=PROTO3 + "package common; message Ad { string id = 1; int32 size = 2; }",
)
BASE = {"ad_id": "a", "timestamp": SECONDS}


def test_message_indexes_and_changing_schemas_choose_the_fields(registry, read):
    many = "".join(f"message M{n} {{ string ad_id = {n + 1}; }}" for n in range(70))
    later = compile_proto(PROTO3 + many)
    first = registry.protobuf(ADS.Event)(ad_id="a", timestamp=1)
    values = [
        first,
        registry.protobuf(ADS.Other)(timestamp=2),
        registry.protobuf(ADS.Other.Inner)(ad_id="c" * 20_000),
        registry.protobuf(later.M69)(ad_id="d"),
        first[:5] + b"\2\0" + first[6:],
        first[:5] + b"\2\x10" + first[6:],
        first[:5],
        first,
    ]
    stray = "the value names no message type of its schema, number 2"
    wanted = [("a", 1), (None, 2), ("c" * 20_000, None), ("d", None), ("a", 1), stray, stray, ("a", 1)]
    assert read(values, "ad_id", "timestamp") == wanted


@pytest.mark.parametrize("built_in", [True, False])
def test_a_field_that_was_not_set_is_missing_where_the_schema_can_tell(registry, read, built_in):
    write = registry.protobuf(ADS.Event, **{"skip.known.types": built_in})
    paths = ("maybe", "boxed", "at", "ad.id", "ad.size", "app", "labels.site", "nothing", "ad.id.x")
    zeros = write(maybe=0, boxed={}, at={}, ad={}, app=0, labels={"site": ""})
    full = write(maybe=1, boxed={"value": 2}, at={"seconds": 3}, ad={"id": "x", "size": 4}, site="s")
    assert read([write(), zeros, full], *paths) == [
        (None,) * 9,
        (0, 0, 0, "", 0, 0, "", None, None),
        (1, 2, 3, "x", 4, None, None, None, None),
    ]


def test_proto3_zeros_count_as_none_and_match_filters(registry, observe):
    write = registry.protobuf(ADS.Event)
    values = [write(**BASE), write(**BASE, n=3), write(**BASE, type="CLICK"), write(**BASE, bot=True)]
    seen = observe(values, count_field="n", filter=("type=VIEW", "bot=false", "id=0"))
    assert seen == ([("a", SECONDS, 0), ("a", SECONDS, 3)], {})


@pytest.mark.parametrize("option", [{"event_id_field": "id"}, {"ad_field": ("id",)}])
def test_a_proto3_zero_is_never_an_id(registry, observe, option):
    write = registry.protobuf(ADS.Event)
    for values in ([write(**BASE), write(**BASE, id=5)], [write(**BASE, id=5), write(**BASE)]):
        seen, rejects = observe(values, **option)
        assert len(seen) == 1
        assert list(rejects.values()) == ["id is not a string or a whole number: 0.0"]


def test_timestamps_bytes_json_names_and_new_enum_values_are_read(registry, read):
    value = registry.protobuf(ADS.Event)(
        ad_id="a", at={"seconds": SECONDS, "nanos": 5}, raw=b"r", type=9, tags=["t"]
    )
    assert read([value], "adId", "at", "raw", "type", "tags") == [("a", SECONDS, "r", 9, ["t"])]


def test_proto2_defaults_hold(registry, read):
    old = compile_proto(
        'syntax = "proto2"; message E { optional int32 n = 1 [default = 1]; optional int32 m = 2; }'
    )
    write = registry.protobuf(old.E)
    assert read([write(), write(n=0, m=0)], "n", "m") == [(1, None), (0, 0)]


def test_a_registry_that_sends_only_text_is_named(registry, read):
    registry.serializes = False
    assert "must support format=serialized" in read([registry.protobuf(ADS.Other)()], "timestamp")[0]


FLAT = compile_proto(PROTO3 + "message E { string ad_id = 1; sint64 n = 2; E next = 3; }").E


def reader(file, *paths):
    return ProtobufValues(
        1, Schema("PROTOBUF", base64.b64encode(file.SerializeToString()).decode(), {}), paths
    )


def bodies(values):
    """As they follow a header in a fetched buffer."""
    texts = Texts.of_bytes([bytes(6) + value for value in values])
    return Texts(texts.data, texts.starts + 5, texts.ends)


def test_a_descriptor_as_java_builds_it_is_read():
    """Its types are named relatively and have no kind, and Confluent's own imports are not references."""
    file = FileDescriptorProto(name="default", package="p", syntax="proto3")
    file.dependency.extend(f"confluent/{name}.proto" for name in ("meta", "type/decimal", "type/variant"))
    outer = file.message_type.add(name="E")
    outer.field.add(name="price", number=1, type_name="confluent.type.Decimal")
    outer.field.add(name="extra", number=2, type_name="confluent.type.Variant")
    outer.field.add(name="ad", number=3, type_name="Ad")
    outer.nested_type.add(name="Ad").field.add(name="id", number=1, type="TYPE_STRING")
    value = FLAT(next={"ad_id": "a"}).SerializeToString()
    assert reader(file, "ad.id").read(bodies([value])) == ({"ad.id": ["a"]}, {})


GOOD = st.builds(FLAT, ad_id=st.text(max_size=200), n=st.integers(-9, 9)).map(FLAT.SerializeToString)
DAMAGED = st.builds(
    lambda value, cut, tail: value[:cut] + tail, GOOD, st.integers(0, 9), st.binary(max_size=4)
)


@given(st.lists(GOOD | DAMAGED, max_size=12), st.sampled_from([1, 50]))
def test_values_parsed_together_equal_values_parsed_alone(values, repeats):
    def alone(value):
        try:
            message = FLAT.FromString(value)
        except DecodeError:
            return None, None, True
        return message.ad_id, message.n, False

    file = FileDescriptorProto.FromString(FLAT.DESCRIPTOR.file.serialized_pb)
    columns, rejects = reader(file, "ad_id", "n").read(bodies(values * repeats))
    together = [(ad, n, row in rejects) for row, (ad, n) in enumerate(zip(*columns.values(), strict=True))]
    assert together == list(map(alone, values)) * repeats
