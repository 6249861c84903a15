"""Prints an order as Confluent's serializers write it: a line for each format, with the key and the value in hex."""

import importlib
import json
import subprocess
import sys
import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import confluent_kafka
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

AT = datetime(2020, 1, 1, 8, 5, 0, 123456, UTC)

PROTO_FILES = {
    "place.proto": 'syntax = "proto3"; package shop; message Place { string city = 1; }',
    "order.proto": """syntax = "proto3"; package shop;
        import "google/protobuf/timestamp.proto"; import "google/type/date.proto"; import "google/type/decimal.proto";
        import "place.proto";
        message Key { int64 id = 1; }
        message Shop { message Order {
            int64 id = 1; google.protobuf.Timestamp at = 2; google.type.Date day = 3; google.type.Decimal amount = 4;
            Place place = 5; repeated string tags = 6; optional string note = 7;
        } }""",
}


def context(topic: str, is_key: bool) -> SerializationContext:
    return SerializationContext(topic, MessageField.KEY if is_key else MessageField.VALUE)


def refer(registry: SchemaRegistryClient, name: str, kind: str, schema: object) -> list[SchemaReference]:
    registry.register_schema(name, Schema(json.dumps(schema), kind))
    return [SchemaReference(name, name, 1)]


def avro(registry: SchemaRegistryClient) -> tuple[bytes | None, bytes | None]:
    def record(name: str, **fields: object) -> dict[str, object]:
        return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}

    order = record(
        "shop.Order",
        id="long",
        at={"type": "long", "logicalType": "timestamp-micros"},
        day={"type": "int", "logicalType": "date"},
        amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        place="shop.Place",
        tags={"type": "array", "items": "string"},
        note=["null", "string"],
    )
    references = refer(registry, "shop.Place", "AVRO", record("shop.Place", city="string"))
    value = {"id": 7, "at": AT, "day": date(2020, 1, 2), "amount": Decimal("-12.50"), "place": {"city": "médan"}}
    return (
        AvroSerializer(registry, json.dumps(record("shop.Key", id="long")))({"id": 7}, context("avro", True)),
        AvroSerializer(registry, Schema(json.dumps(order), "AVRO", references))(
            value | {"tags": ["a"], "note": None}, context("avro", False)
        ),
    )


def json_schema(registry: SchemaRegistryClient) -> tuple[bytes | None, bytes | None]:
    def entity(title: str, **properties: object) -> dict[str, object]:
        return {"title": title, "type": "object", "properties": properties}

    order = entity(
        "Order",
        id={"type": "integer"},
        at={"type": "string", "format": "date-time"},
        day={"type": "string", "format": "date"},
        amount={"type": "number"},
        place={"$ref": "place.json"},
        tags={"type": "array", "items": {"type": "string"}},
        note={"type": ["null", "string"]},
    )
    references = refer(registry, "place.json", "JSON", entity("Place", city={"type": "string"}))
    value = {"id": 7, "at": AT.isoformat(), "day": "2020-01-02", "amount": -12.5, "place": {"city": "médan"}}
    return (
        JSONSerializer(json.dumps(entity("Key", id={"type": "integer"})), registry)({"id": 7}, context("json", True)),
        JSONSerializer(Schema(json.dumps(order), "JSON", references), registry)(
            value | {"tags": ["a"]}, context("json", False)
        ),
    )


def protobuf(registry: SchemaRegistryClient) -> tuple[bytes | None, bytes | None]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in PROTO_FILES.items():
            Path(folder, name).write_text(text)
        packages = Path(confluent_kafka.__file__).parent.parent
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"-I{packages}", "--python_out=."]
        subprocess.run([*protoc, *PROTO_FILES], cwd=folder, check=True)
        sys.path.append(folder)
        shop = importlib.import_module("order_pb2")
    order = shop.Shop.Order(
        id=7,
        at=AT,
        day={"year": 2020, "month": 1, "day": 2},
        amount={"value": "-12.50"},
        place={"city": "médan"},
        tags=["a"],
    )
    return (
        ProtobufSerializer(shop.Key, registry)(shop.Key(id=7), context("protobuf", True)),
        ProtobufSerializer(shop.Shop.Order, registry)(order, context("protobuf", False)),
    )


def main(url: str) -> None:
    registry = SchemaRegistryClient({"url": url})
    for write in (avro, protobuf, json_schema):
        key, value = write(registry)
        print(write.__name__, (key or b"").hex(), (value or b"").hex())


if __name__ == "__main__":
    main(sys.argv[1])
