"""Deleting from the counts topic, which no transaction fences."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from streamproc.errors import StateError
from streamproc.worker.duties import _trim


def trim(instance_on_cluster, admin):
    job = SimpleNamespace(names=SimpleNamespace(counts="counts"))
    context = SimpleNamespace(job=job, setup=SimpleNamespace(plan=SimpleNamespace(instance="ours")))
    assignment = SimpleNamespace(shards={("counts", 1): SimpleNamespace(committed=62)})
    control = SimpleNamespace(plan=AsyncMock(return_value=SimpleNamespace(instance=instance_on_cluster)))
    asyncio.run(_trim(SimpleNamespace(context=context), assignment, control, admin, {}))


def test_a_worker_that_slept_while_its_cluster_was_recreated_deletes_nothing():
    """F7"""
    admin = AsyncMock()
    with pytest.raises(StateError, match="recreated"):
        trim("another", admin)
    admin.trim.assert_not_called()
    trim("ours", admin)
    admin.trim.assert_awaited_once_with("counts", {1: 62})
