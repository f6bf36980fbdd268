import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote, urlencode

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from streamproc.errors import StateError
from tests.oracle_rates import INTERVAL_TOLERANCE, RATE_TOLERANCE, rates
from tests.oracle_rows import HOUR, NEW_YEAR, iso, java_partition
from tests.web.workers import Worker, start_workers

FIRST = NEW_YEAR // HOUR
ODD = ["a/b", "..", "a b+c", "100%25", "é😀", "line\nbreak", "?x=1&y#z", "12", "<b>"]
ADS = [f"ad-{number}" for number in range(40)] + ODD
_rng = random.Random(1)
COUNTS = {
    (ad, FIRST + hour): (_rng.randrange(100, 900), _rng.randrange(20))
    for ad in ADS
    for hour in range(5)
    if not hour or _rng.random() < 0.7
}


def ad_of_shard(shard):
    return next(ad for ad in ADS if java_partition(ad, 4) == shard)


@pytest.fixture(scope="module")
def pair():
    with ExitStack() as stack:
        yield start_workers(stack, 2, COUNTS)


@pytest.fixture(scope="module")
def expected():
    right = rates(COUNTS, lambda ad: java_partition(ad, 4), expiry_buckets=2_160)
    return {
        ad: {
            "ad_id": ad,
            "known": True,
            "bucket_start": iso(bucket * HOUR),
            "rate": pytest.approx(rate, rel=RATE_TOLERANCE),
            "lower": pytest.approx(lower, rel=INTERVAL_TOLERANCE),
            "upper": pytest.approx(upper, rel=INTERVAL_TOLERANCE),
            "forgetting": pytest.approx(forgetting, rel=RATE_TOLERANCE),
            "shard": java_partition(ad, 4),
            "closed_until": iso(NEW_YEAR + 5 * HOUR),
        }
        for (ad, bucket), (rate, lower, upper, forgetting) in sorted(right.items())
    }


def test_either_worker_gives_each_ad_its_latest_estimate(pair, expected):
    for worker in pair:
        for ad in ADS:
            reply = worker.ask(f"/ads/{quote(ad, safe='')}")
            assert (reply.status, reply.json) == (200, expected[ad])


@settings(max_examples=25)
@given(st.lists(st.sampled_from(ADS), min_size=1), st.integers(0, 1))
@example(ADS * 20, 0)
def test_many_ads_are_answered_in_the_order_asked(pair, expected, ads, which):
    wanted = {"ads": [expected[ad] for ad in ads]}
    assert pair[which].ask("/lookup", {"ads": ads}).json == wanted
    assert pair[which].ask("/ads?" + urlencode({"id": ads}, doseq=True)).json == wanted


def test_a_numeric_id_is_the_ad_that_records_with_that_number_count_for(pair, expected):
    assert pair[0].ask("/lookup", {"ads": [12, {"ad_id": 12}]}).json["ads"] == [expected["12"]] * 2


def test_an_unknown_ad_says_so_and_has_its_own_shards_fallback(pair):
    for ad in (f"new-{number}" for number in range(12)):
        shard = java_partition(ad, 4)
        reply = pair[0].ask(f"/ads/{ad}")
        assert (reply.status, reply.json["known"], reply.json["bucket_start"]) == (404, False, None)
        assert reply.json["rate"] == pair[shard % 2].status.shards[shard].fallback.rate[0]
        assert 0.005 < reply.json["rate"] < 0.05


def test_an_ad_is_unknown_from_the_moment_that_its_next_row_would_start_afresh(stack):
    counts = {("gone", FIRST): (100, 50), ("kept", FIRST + 1): (100, 50), ("busy", FIRST + 3): (100, 1)}
    [worker] = start_workers(stack, 1, counts, expire_after="3h")
    found = worker.ask("/lookup", {"ads": ["gone", "kept"]}).json["ads"]
    assert [ad["known"] for ad in found] == [False, True]


def test_ads_that_share_an_id_are_told_apart_by_campaign(stack):
    counts = {(f"c{number}\x01ad", FIRST): (10_000, 100 * number) for number in range(1, 9)}
    workers = start_workers(stack, 2, counts, campaign_field="campaign", estimator="bank")
    for number in range(1, 9):
        found = workers[0].ask(f"/ads/ad?campaign=c{number}").json
        assert (found["campaign_id"], found["forgetting"]) == (f"c{number}", None)
        assert found["rate"] == pytest.approx(number / 100, rel=0.1)
    both = workers[1].ask("/ads?id=ad&id=ad&campaign=c1&campaign=c9").json["ads"]
    assert [ad["known"] for ad in both] == [True, False]
    assert "campaign" in workers[0].ask("/ads/ad").json["error"]


def test_the_reasons_come_from_the_owner_on_request(pair):
    ad = ad_of_shard(1)
    reasons = pair[0].ask(f"/ads/{ad}?explain=true").json["explanation"]
    served = [pair for (key, _), pair in COUNTS.items() if key == ad]
    volume = float(reasons["facts"]["impressions a bucket"])
    assert volume == pytest.approx(sum(n for n, _ in served) / len(served), rel=0.02)


@pytest.mark.parametrize(
    ("path", "body", "status", "says"),
    [
        ("/ads", None, 400, "/ads?id="),
        ("/ads?id=", None, 400, "1 to 8,192 bytes"),
        ("/ads/a%00b", None, 400, "U+0000"),
        ("/ads/c%01ad", None, 400, "U+0001"),
        ("/ads/a?campaign=c", None, 400, "no --campaign-field"),
        ("/ads?id=a&id=b&id=c&campaign=x&campaign=y", None, 400, "one for each"),
        ("/ads/a?explain=maybe", None, 400, "true or false"),
        ("/lookup", {"ads": []}, 400, "1 to 1,000"),
        ("/lookup", {"ads": ["a"] * 1_001}, 400, "not 1,001"),
        ("/lookup", {"ads": ["é" * 4_097]}, 400, "8,192 bytes"),
        ("/lookup", {"ads": [1.5]}, 400, "$.ads[0]"),
        ("/lookup", {"ads": ["\ud800"]}, 400, "expected JSON"),
        ("/lookup", {"ids": ["a"]}, 400, "ids"),
        ("/lookup", b'{"ads": ["\xff"]}', 400, "expected JSON"),
        pytest.param("/lookup", b"[" * 100_000, 400, "expected JSON", id="deep"),
        pytest.param("/lookup", b" " * (1 << 20) + b"{}", 413, "1048576", id="large"),
        ("/nothing", None, 404, "Not Found"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(pair, path, body, status, says):
    reply = pair[0].ask(path, body)
    assert reply.status == status
    assert says in reply.json["error"]


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_nothing_can_be_written(pair, method):
    for path in ("/", "/ads", "/ads/ad-1", "/metrics", "/healthz"):
        assert pair[0].ask(path, b"{}", method).status == 405


def assert_unavailable(worker, says, shard=1):
    """Also when the other ads could be answered: there is no partial answer."""
    for reply in (
        worker.ask(f"/ads/{ad_of_shard(shard)}"),
        worker.ask("/lookup", {"ads": [ad_of_shard(0), ad_of_shard(shard)]}),
    ):
        assert (reply.status, reply.headers["Retry-After"], list(reply.json)) == (503, "1", ["error"])
        assert says in reply.json["error"]


def test_a_shard_in_transit_is_unavailable_and_never_unknown(stack):
    first, second = start_workers(stack, 2, COUNTS)

    def gone(_):
        raise StateError("shard 1 has left this worker")

    second.status.shards = {1: second.status.shards[1]._replace(find=gone)}
    assert_unavailable(first, "has left")
    second.status.shards, second.status.phase = {}, "rebalancing"
    assert_unavailable(first, "rebalancing")
    assert_unavailable(second, "rebalancing")
    second.stop()
    assert_unavailable(first, "does not answer")
    first.status.owners = {1: ""}
    assert_unavailable(first, "--web-port")
    assert first.ask(f"/ads/{ad_of_shard(0)}").status == 200


def test_workers_that_name_each_other_or_themselves_do_not_loop(stack):
    first, second = start_workers(stack, 2, COUNTS)
    second.status.shards, second.status.owners = {}, {1: first.url}
    assert_unavailable(first, "not on this worker")
    first.status.owners = {1: first.url}
    assert_unavailable(first, "not on this worker")


def test_another_apps_worker_at_the_owners_url_is_not_believed(stack):
    first, _ = start_workers(stack, 2, COUNTS)
    [stranger] = start_workers(stack, 1, COUNTS, app_id="conversions")
    first.status.owners = {1: stranger.url}
    assert_unavailable(first, "another app")


@pytest.mark.parametrize(("status", "body"), [(200, b'{"ads": []}'), (200, b"<html>"), (307, b"")])
def test_another_program_at_the_owners_url_is_neither_believed_nor_followed(stack, status, body):
    first, second = start_workers(stack, 2, COUNTS)

    class Other(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Location", f"{second.url}/lookup")
            self.end_headers()
            self.wfile.write(body)

    server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Other))
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    stack.callback(server.shutdown)
    first.status.owners = {1: f"http://127.0.0.1:{server.server_port}"}
    assert_unavailable(first, "no worker of this app")


def test_probes_answer_while_lookups_wait_for_a_checkpoint(stack):
    [worker] = start_workers(stack, 1, COUNTS)
    shard, waiting, written = worker.status.shards[0], threading.Event(), threading.Event()

    def find(keys):
        waiting.set()
        assert written.wait(60)
        return shard.find(keys)

    worker.status.shards = {0: shard._replace(find=find)}
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(worker.ask, f"/ads/{ad_of_shard(0)}")
        assert waiting.wait(60)
        assert worker.ask("/healthz").status == 200
        written.set()
    assert reply.result().json["known"]


def test_a_worker_that_is_starting_knows_no_ad(stack):
    assert_unavailable(Worker(stack), "starting")
