import base64
import ssl
import subprocess
import sys

import pytest
import trustme
from pydantic import ValidationError

from streamproc.columns.texts import Texts
from streamproc.decode.decoder import TryLater
from streamproc.local.broker import free_ports
from streamproc.registry import framed
from streamproc.registry.client import Registry
from streamproc.registry.framed import FramedValues
from streamproc.settings.registry import RegistrySettings
from tests.registry.mock_registry import MockRegistry, compile_proto, record

JSON_VALUE = b'\0\0\0\0\1{"ad_id": "a"}'


class Worker:
    """Reads on a clock that moves only when told."""

    def __init__(self, url, **options):
        self.now = 0.0
        registry = Registry(RegistrySettings(schema_registry=url, **options), lambda: self.now)
        self._values = FramedValues(registry, ["ad_id"], lambda: self.now)

    def read(self, *values, after=0):
        self.now += after
        columns, rejects = self._values.read(Texts.of_bytes(values))
        return [rejects.get(row, ad) for row, ad in enumerate(columns["ad_id"])]


@pytest.fixture
def stocked(registry):
    registry.register("s", {"schema": "{}", "schemaType": "JSON"})
    return registry


def test_all_formats_share_a_topic_and_keep_their_order(registry):
    avro, json = registry.avro(record(ad_id="string")), registry.json({"type": "object", "title": "E"})
    protobuf = registry.protobuf(compile_proto('syntax = "proto3"; message E { string ad_id = 1; }').E)
    writers = [lambda ad: avro({"ad_id": ad}), lambda ad: protobuf(ad_id=ad), lambda ad: json({"ad_id": ad})]
    writers.append(lambda ad: b'{"ad_id": "%s"}' % ad.encode())
    ads = [f"ad-{n}" for n in range(50)]
    values = [writers[n * n // 3 % 4](ad) for n, ad in enumerate(ads)]
    worker = Worker(registry.url)
    *good, empty, cut = worker.read(*values, b"", b"\0\0\0")
    assert good == ads
    assert "not one JSON object" in empty
    assert "ends inside its Schema Registry header" in cut
    assert worker.read() == []

    registry.failure = 500, {}
    assert worker.read(*values, after=10**6) == ads


@pytest.mark.parametrize(
    "failure",
    [
        (500, {"error_code": 50001}),
        (429, b""),
        (403, {"error_code": 40301}),
        (404, {"error_code": 404}),
        (302, b""),
        (200, b"<html>Sign in</html>"),
        (200, {}),
    ],
)
def test_a_failing_registry_makes_us_wait_and_is_not_flooded(stocked, failure):
    worker, stocked.failure = Worker(stocked.url), failure
    for after in (0, 0, 0, 5, 5):
        with pytest.raises(TryLater, match=f"HTTP {failure[0]}"):
            worker.read(JSON_VALUE, after=after)
    assert len(stocked.gets) == 3
    stocked.failure = None
    assert worker.read(JSON_VALUE, after=2) == ["a"]


def test_a_registry_that_is_down_makes_us_wait_unless_another_is_up(stocked):
    down = f"http://127.0.0.1:{next(free_ports())}"
    with pytest.raises(TryLater, match="Connection refused"):
        Worker(down).read(JSON_VALUE)
    assert Worker(f"{down}, {stocked.url}/").read(JSON_VALUE) == ["a"]


def test_a_slow_answer_is_not_waited_for_and_not_lost(stocked, monkeypatch):
    worker = Worker(stocked.url)
    stocked.open.clear()
    with monkeypatch.context() as patch:
        patch.setattr(framed, "WAIT_SECONDS", 0.01)
        for _ in range(3):
            with pytest.raises(TryLater, match="has not sent schema 1 yet"):
                worker.read(JSON_VALUE)
    stocked.open.set()
    assert worker.read(JSON_VALUE) == ["a"]
    assert len(stocked.gets) == 1


def test_a_schema_that_a_replica_has_yet_to_see_makes_no_dead_letter(registry):
    worker = Worker(registry.url)
    with pytest.raises(TryLater, match="does not know schema 1 yet"):
        worker.read(JSON_VALUE)
    registry.register("s", {"schema": "{}", "schemaType": "JSON"})
    assert worker.read(JSON_VALUE, after=1) == ["a"]


def test_garbage_that_looks_framed_is_rejected_and_does_not_stall(stocked):
    worker, garbage = Worker(stocked.url), [b"\0\x7f\xff\xff%c" % n for n in range(20)]
    with pytest.raises(TryLater):
        worker.read(*garbage, JSON_VALUE)
    reasons = [f"the Schema Registry has no schema {0x7FFFFF00 + n}" for n in range(20)]
    assert worker.read(*garbage, JSON_VALUE, after=4) == [*reasons, "a"]
    stocked.gets.clear()
    assert worker.read(*garbage) == reasons
    assert not stocked.gets


def test_an_id_that_no_registry_can_have_is_rejected_without_asking(registry):
    assert Worker(registry.url).read(b"\0\x80\0\0\0") == [f"the Schema Registry has no schema {2**31}"]
    assert not registry.gets


@pytest.mark.parametrize(
    "schema", [{"schema": "{"}, {"schema": '"Nowhere"'}, {"schema": "", "schemaType": "XML"}]
)
def test_a_schema_that_cannot_be_used_rejects_only_its_values(stocked, schema):
    stocked.register("s", schema)
    bad, good = Worker(stocked.url).read(b"\0\0\0\0\2x", JSON_VALUE)
    assert (bad[:9], good) == ("schema 2 ", "a")


def test_a_rotated_password_is_used_and_never_shown(stocked, tmp_path):
    stocked.authorization = "Basic " + base64.b64encode("me:new-sécret".encode()).decode()
    (file := tmp_path / "password").write_text("old-secret\n")
    worker = Worker(stocked.url, schema_registry_username="me", schema_registry_password_file=file)
    with pytest.raises(TryLater, match=r"HTTP 401.*--schema-registry-username") as refusal:
        worker.read(JSON_VALUE)
    assert "secret" not in str(refusal.value)
    file.unlink()
    with pytest.raises(TryLater, match="cannot read the secret"):
        worker.read(JSON_VALUE, after=2)
    file.write_text("\ufeffnew-sécret\r\n")
    assert worker.read(JSON_VALUE, after=2) == ["a"]


def test_mutual_tls_and_a_token_reach_the_registry(tmp_path):
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    files = {f"schema_registry_{name}_file": tmp_path / name for name in ("ca", "cert", "token")}
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca")
    ca.issue_cert("me").private_key_and_cert_chain_pem.write_to_path(tmp_path / "cert")
    (tmp_path / "token").write_text("a.b-c_d=")
    with MockRegistry(context) as registry:
        registry.register("s", {"schema": "{}", "schemaType": "JSON"})
        registry.authorization = "Bearer a.b-c_d="
        worker = Worker(registry.url, **files)
        with pytest.raises(TryLater, match="--schema-registry-ca-file"):
            worker.read(JSON_VALUE)
        ca.cert_pem.write_to_path(tmp_path / "ca")
        assert worker.read(JSON_VALUE, after=2) == ["a"]


@pytest.mark.parametrize("url", ["https://me:secret@registry", "https://registry?key=secret", "secret:8081"])
def test_a_url_that_may_hold_a_secret_is_refused_unseen(url):
    with pytest.raises(ValidationError, match="--schema-registry takes a URL") as refusal:
        RegistrySettings(schema_registry=url)
    assert "secret" not in str(refusal.value)


def test_without_a_registry_none_of_its_libraries_is_imported():
    code = (
        "import sys; from streamproc.registry.formats import *; formats(RegistrySettings())(['a']);"
        "sys.exit(str(sys.modules.keys() & {'urllib3', 'fastavro', 'google.protobuf'} or ''))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.strip() == b""
