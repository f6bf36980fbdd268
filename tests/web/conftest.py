from contextlib import ExitStack

import pytest


@pytest.fixture
def stack():
    """What is entered here ends with the test."""
    with ExitStack() as stack:
        yield stack
