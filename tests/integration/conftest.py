import pytest

from tests.integration.faults import feeding
from tests.integration.harness import App


@pytest.fixture
def app(kafka_broker, tmp_path):
    """An app with no topics yet. Its workers are killed when the test ends."""
    app = App(kafka_broker, tmp_path)
    yield app
    app.close()
    if topics := list(app.topics()):
        for deletion in app.admin.delete_topics(topics).values():
            deletion.exception()


@pytest.fixture
def feed(app):
    with feeding(app.create_inputs()) as feed:
        yield feed
