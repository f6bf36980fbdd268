"""The selector's steps on whole columns against a plain loop over records."""

from functools import cache

from hypothesis import given
from hypothesis import strategies as st

from streamproc.columns.texts import Texts
from streamproc.decode.selector import Selector
from streamproc.settings.records import RecordSettings, Side

NOW = 1_767_225_600
GOOD_IDS = ["a", "7", 7, -1, 2**70, "é", "a|b", "a\\", "\n", "x" * 1_024, "x__fallback__"]
BAD_IDS = [None, "", True, 1.0, [], {}, "a\0", "\x01", "\ud800", "__fallback__", "é" * 513]
GOOD_TIMES = {NOW: NOW, NOW * 1_000 + 999: NOW, "2026-01-01T01:00:00+01:00": NOW, NOW + 86_400: NOW + 86_400}
BAD_TIMES = [None, 0, "never", NOW + 86_401, 946_684_799]
GOOD_COUNTS = {0: 0, 3: 3, "4": 4, 5.0: 5, 10**10: 10**10}
BAD_COUNTS = [None, -1, 1.5, "1.000", "many", 10**10 + 1, 10**400, float("nan"), ()]


def mostly(good, bad):
    """A value, and whether it is good."""
    return st.sampled_from([(value, True) for value in good] * 4 + [(value, False) for value in bad])


@cache
def selector(**options):
    return Selector(RecordSettings(**options).fields(Side.EVENTS))


def select(columns, **options):
    return selector(**options).select(columns, NOW)


kinds = st.sampled_from(
    [("click", True), (1, True), ("1", True), ("view", False), (None, False), ([], False)]
)
records = st.tuples(
    mostly(GOOD_IDS, BAD_IDS), mostly(GOOD_TIMES, BAD_TIMES), mostly(GOOD_COUNTS, BAD_COUNTS), kinds
)


@given(st.lists(records, max_size=5))
def test_each_record_is_seen_rejected_or_filtered_on_its_own_merits(records):
    columns = {
        name: [record[at][0] for record in records]
        for at, name in enumerate(("ad_id", "timestamp", "n", "type"))
    }
    seen, rejects = select(columns, count_field="n", filter=("type=click", "type=1"))
    wanted = {place: record for place, record in enumerate(records) if record[3][1]}
    good = {place: record for place, record in wanted.items() if all(is_good for _, is_good in record)}
    assert rejects.keys() == wanted.keys() - good.keys()
    assert list(zip(seen.places, seen.keys.to_list(), seen.times, seen.counts, strict=True)) == [
        (place, str(ad[0]), GOOD_TIMES[time[0]], GOOD_COUNTS[n[0]])
        for place, (ad, time, n, _) in good.items()
    ]


def test_every_pair_of_ids_is_judged_as_each_alone():
    for one, other in ((one, other) for one in GOOD_IDS for other in GOOD_IDS + BAD_IDS):
        for ids in ([one, other], [other, one]):
            seen, _ = select({"ad_id": ids, "timestamp": [NOW] * 2})
            assert seen.keys.to_list() == [str(id_) for id_ in ids if any(id_ is good for good in GOOD_IDS)]


@given(st.lists(st.sampled_from([b"a", "é".encode(), None, b"", b"\xff", b"\xc3", b"\xa9", b"a\0", b"\x01"])))
def test_a_kafka_key_is_an_id_only_if_it_is_text(keys):
    seen, rejects = select(
        {"kafka:key": Texts.of_bytes(keys), "timestamp": [NOW] * len(keys)}, ad_field="kafka:key"
    )
    assert seen.keys.to_list() == [key.decode() for key in keys if key in (b"a", "é".encode())]
    assert len(rejects) + len(seen.keys) == len(keys)


@given(st.lists(st.tuples(*[st.text("a|\\", min_size=1, max_size=2)] * 4), min_size=1, unique=True))
def test_different_ads_and_events_never_share_a_key_or_an_id(records):
    columns = dict(zip("abce", map(list, zip(*records, strict=True)), strict=True))
    seen, _ = select(
        columns | {"timestamp": [NOW] * len(records)},
        ad_field=("a", "b"),
        campaign_field="c",
        event_id_field="e",
    )
    assert len(set(seen.keys.to_list())) == len({record[:3] for record in records})
    assert len(set(seen.event_ids.tolist())) == len(records)


def test_an_events_id_hashes_as_stored_state_expects():
    """The value is blake2b's for `ad-1`, a NUL and `click-1`, in 8 bytes."""
    seen, _ = select({"ad_id": ["ad-1"], "timestamp": [NOW], "e": ["click-1"]}, event_id_field="e")
    assert seen.event_ids.tobytes().hex() == "18277e04a3ea1fe5"
