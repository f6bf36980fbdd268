"""CPU time to decode a record in each format, with no broker: `python -m benchmarks.formats`.

Values are made by confluent-kafka's serializers, and every decoded id and time is checked.
"""

import random
import time

from benchmarks.race.framed import FIELDS
from streamproc.columns.texts import Texts
from streamproc.decode.decoder import Decoder
from streamproc.registry.formats import formats
from streamproc.settings.records import RecordSettings, Side
from streamproc.settings.registry import RegistrySettings
from tests.registry.mock_registry import MockRegistry, compile_proto, record

RECORDS, ROUNDS, START_MS = 16_000, 15, 1_767_225_600_000


def protobuf_writer(registry, fields):
    lines = (
        f"{'int64' if kind == 'long' else kind} {name} = {number};"
        for number, (name, kind) in enumerate(fields.items(), 1)
    )
    write = registry.protobuf(compile_proto(f'syntax = "proto3"; message E {{ {" ".join(lines)} }}').E)
    return lambda item: write(**item)


def cases(registry, items):
    """Each case's name and values."""
    avro, protobuf = registry.avro(record(**FIELDS)), protobuf_writer(registry, FIELDS)
    nullable = registry.avro(record(**{name: ["null", kind] for name, kind in FIELDS.items()}))
    plain = {"JSON, framed": registry.json({"type": "object"}), "Avro": avro, "Protobuf": protobuf}
    for name, write in plain.items():
        values = list(map(write, items))
        yield name, values
        yield f"{name}, 1 bad in 1,000", [v[:-3] if n % 1000 == 999 else v for n, v in enumerate(values)]
    yield "Avro, nullable fields", list(map(nullable, items))
    yield "Avro, two schemas mixed", [random.choice([avro, nullable])(item) for item in items]
    more = {f"extra{n}": "string" for n in range(35)}
    wide = [item | dict.fromkeys(more, "something") for item in items]
    yield "Avro, 40 fields", list(map(registry.avro(record(**FIELDS, **more)), wide))
    yield "Protobuf, 40 fields", list(map(protobuf_writer(registry, FIELDS | more), wide))
    mapped = registry.avro(record(labels={"type": "map", "values": "string"}, timestamp="long"))
    labelled = ({"timestamp": i["timestamp"], "labels": {"ad_id": i["ad_id"], "p": "feed"}} for i in items)
    yield "Avro, id in a map", list(map(mapped, labelled))


def main():
    items = [
        {
            "ad_id": f"ad-{random.randrange(100_000)}",
            "timestamp": START_MS + 50 * n,
            "campaign_id": f"campaign-{random.randrange(1000)}",
            "request_id": f"{random.getrandbits(64):016x}",
            "placement": random.choice(["feed", "story", "search"]),
        }
        for n in range(RECORDS)
    ]
    with MockRegistry() as registry:
        readers = formats(RegistrySettings(schema_registry=registry.url))
        for name, values in cases(registry, items):
            settings = RecordSettings(ad_field=("labels.ad_id" if "map" in name else "ad_id",))
            decoder, texts = Decoder([settings.fields(Side.IMPRESSIONS)], readers), Texts.of_bytes(values)
            seen = decoder.decode(texts, START_MS / 1000).seen[Side.IMPRESSIONS]
            good = [item for n, item in enumerate(items) if "bad" not in name or n % 1000 != 999]
            assert seen.keys.to_list() == [item["ad_id"] for item in good]
            assert seen.times.tolist() == [item["timestamp"] // 1000 for item in good]
            began = time.process_time()
            for _ in range(ROUNDS):
                decoder.decode(texts, START_MS / 1000)
            print(f"{name:32}{(time.process_time() - began) / ROUNDS / RECORDS * 1e6:6.2f} microseconds")


if __name__ == "__main__":
    main()
