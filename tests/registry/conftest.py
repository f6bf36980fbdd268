import pytest

from streamproc.columns.texts import Texts
from streamproc.decode.decoder import Decoder
from streamproc.registry.formats import formats
from streamproc.settings.records import RecordSettings, Side
from streamproc.settings.registry import RegistrySettings
from tests.registry.mock_registry import MockRegistry


@pytest.fixture
def registry():
    with MockRegistry() as mock:
        yield mock


@pytest.fixture
def read(registry):
    """For each value, a tuple of its fields or the reason why it is rejected."""
    readers = formats(RegistrySettings(schema_registry=registry.url))

    def read(values, *paths):
        columns, rejects = readers(paths).read(Texts.of_bytes(values))
        rows = list(zip(*(columns[path] for path in paths), strict=True))
        assert all(rows[row] == (None,) * len(paths) for row in rejects)
        return [rejects.get(row, fields) for row, fields in enumerate(rows)]

    return read


@pytest.fixture
def observe(registry):
    """The events' ads, times and counts, and the rejects, as a worker with these options would have them."""

    def observe(values, **options):
        readers = formats(RegistrySettings(schema_registry=registry.url))
        decoder = Decoder([RecordSettings(**options).fields(Side.EVENTS)], readers)
        decoded = decoder.decode(Texts.of_bytes(values), now=1_800_000_000)
        seen = decoded.seen[Side.EVENTS]
        counts = [1] * len(seen.times) if seen.counts is None else seen.counts.tolist()
        return list(zip(seen.keys.to_list(), seen.times.tolist(), counts, strict=True)), decoded.rejects

    return observe
