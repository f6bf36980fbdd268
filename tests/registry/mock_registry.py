"""A Schema Registry on loopback, and values made for it by confluent-kafka's own serializers."""

import json
import re
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

import google.type.date_pb2
import grpc_tools
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

CONTEXT = SerializationContext("records", MessageField.VALUE)
BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}


class MockRegistry:
    """`failure` is a status and body for every GET, and `open` holds GETs back while it is cleared."""

    def __init__(self, tls=None):
        self.schemas, self.subjects, self.gets = [], {}, []
        self.failure = self.authorization = None
        self.serializes = True
        self.open = threading.Event()
        self.open.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry, self._server.handle_error = self, lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()

    def register(self, subject, schema):
        if schema not in self.schemas:
            self.schemas.append(schema)
        number, versions = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        return {**schema, "id": number, "subject": subject, "version": versions.index(number) + 1}

    def get(self, path, query, authorization):
        self.gets.append(path)
        self.open.wait()
        if self.failure:
            return self.failure
        if authorization != self.authorization:
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if match := re.fullmatch(r"/subjects/([^/]+)/versions/(\d+)", path):
            number = self.subjects[unquote(match[1])][int(match[2]) - 1]
        elif (match := re.fullmatch(r"/schemas/ids/(\d+)", path)) and int(match[1]) < 2**31:
            # The real one takes the id as a Java Integer, and with a larger one the path is not found.
            number = int(match[1])
        else:
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        if not 0 < number <= len(self.schemas):
            return 404, {"error_code": 40403, "message": "Schema not found"}
        schema = dict(self.schemas[number - 1])
        if schema.get("schemaType", "AVRO") == "AVRO":
            schema.pop("schemaType", None)
        elif schema["schemaType"] == "PROTOBUF" and not (self.serializes and query == ["serialized"]):
            schema["schema"] = 'syntax = "proto3";'
        return 200, schema

    def _client(self):
        return SchemaRegistryClient({"url": self.url})

    def avro(self, schema, references=()):
        serializer = AvroSerializer(
            self._client(), Schema(json.dumps(schema), "AVRO", list(references)), conf=BY_TOPIC
        )
        return lambda record: serializer(record, CONTEXT)

    def protobuf(self, kind, **conf):
        serializer = ProtobufSerializer(kind, self._client(), BY_TOPIC | conf)
        return lambda **fields: serializer(kind(**fields), CONTEXT)

    def json(self, schema):
        serializer = JSONSerializer(json.dumps(schema), self._client(), conf=BY_TOPIC)
        return lambda record: serializer(record, CONTEXT)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = parse_qs(url.query).get("format")
        self._answer(*self.server.registry.get(url.path, query, self.headers["Authorization"]))

    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        subject = unquote(urlsplit(self.path).path.split("/")[2])
        self._answer(200, self.server.registry.register(subject, schema))

    def _answer(self, status, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def compile_proto(text, **imports):
    """The message classes of a file, by protoc. `imports` has the text of other files by their stems."""
    folders = [Path(grpc_tools.__file__).parent / "_proto", Path(google.type.date_pb2.__file__).parents[2]]
    with tempfile.TemporaryDirectory() as folder:
        for stem, source in {**imports, "main": text}.items():
            Path(folder, f"{stem}.proto").write_text(source)
        out = Path(folder, "out")
        includes = [f"-I{path}" for path in (folder, *folders)]
        assert protoc.main(["protoc", *includes, "--include_imports", f"-o{out}", "main.proto"]) == 0
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.AddSerializedFile(file.SerializeToString())
    types = pool.FindFileByName("main.proto").message_types_by_name
    return SimpleNamespace(**{name: message_factory.GetMessageClass(kind) for name, kind in types.items()})


def record(name="Impression", **fields):
    """An Avro record's schema."""
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}
