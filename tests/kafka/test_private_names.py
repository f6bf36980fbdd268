"""Fails when an upgrade of Faust, mode or aiokafka moves a name that streamproc/kafka/private relies on.

An override of a method that has been renamed raises nothing: it is simply never called.
"""

import ast
import asyncio
import inspect
import re
from types import SimpleNamespace

import aiokafka
import faust
import pytest
from aiokafka import errors
from aiokafka.producer import message_accumulator
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from faust.assignor.partition_assignor import PartitionAssignor
from faust.stores.rocksdb import Store
from faust.tables.manager import TableManager
from faust.tables.recovery import Recovery
from faust.transport.consumer import Consumer, Fetcher
from faust.transport.drivers.aiokafka import Transport
from mode import Service
from mode.services import ServiceTask

from streamproc.kafka.failures import InvalidRecordError
from streamproc.kafka.private import app, assignor, driver, store
from streamproc.kafka.private.batch import FramedBatch

# Each of our classes, with what it replaces in its base.
OVERRIDES = {
    app.Verbatim: "loads_value",
    app._Flow: "resume",
    app._ChangelogQueue: "get",
    app._Tables: "on_start recovery changelog_queue",
    app._Boot: "enable_kafka_producer",
    app.ChunkApp: "BootStrategy",
    assignor.EvenAssignor: "_global_table_standby_assignments",
    driver.Supervised: "add_future",
    driver._Listener: "on_partitions_revoked on_partitions_assigned",
    driver.ChunkTransport: "Consumer Fetcher",
    driver.ChunkConsumer: "on_start on_stop subscribe assignment topic_partitions earliest_offsets "
    "highwaters seek_wait seek_to_committed on_buffer_full highwater position create_topic key_partition "
    "_get_tasks _getmany _to_message _commit _seek _new_topicpartition",
    store.PageStore: "persisted_offset apply_changelog_batch revoke_partitions _db_for_partition",
    store.PageTable: "_new_store",
}

# Where the libraries must still use a name in the way that we count on.
USES = [
    (Consumer._drain_messages, "_read_offset"),
    (Consumer._wait_next_records, "_getmany"),
    (Consumer.getmany, "_to_message"),
    (Consumer.perform_seek, "seek_to_committed"),
    (Consumer, "_is_changelog_tp"),
    (Service._actually_start, "_get_tasks"),
    (Service._actually_start, "add_future"),
    (faust.App, "transport.Fetcher"),
    (Recovery.on_rebalance, "consumer_generation_id"),
    (faust.Table.__mro__[2], "_new_store"),
    (Transport.create_consumer, "Consumer"),
    (TableManager.__init__, "_changelog_queue"),
    (TableManager.on_stop, "_recovery"),
    (TableManager.on_start, "_update_channels"),
    (TableManager._update_channels, "changelog_queue"),
    (Recovery.on_rebalance, "_generation_id"),
    (Recovery.on_rebalance, "signal_recovery_start"),
    (Recovery._add, "persisted_offset"),
    (Recovery._build_highwaters, "highwaters"),
    (Recovery._seek_offsets, "seek_wait"),
    (Recovery.flush_buffers, "apply_changelog_batch"),
    (PartitionAssignor._perform_assignment, "_global_table_standby_assignments"),
    (Store.on_rebalance, "revoke_partitions"),
    (Store._try_open_db_for_partition, "_db_for_partition"),
    (Store.persisted_offset, "offset_key"),
    (aiokafka.AIOKafkaConsumer.stop, "_client"),
    (aiokafka.AIOKafkaProducer.stop, "_sender.sender_task"),
    (aiokafka.AIOKafkaClient._metadata_update, "MetadataRequest"),
    (aiokafka.AIOKafkaClient._get_conn, "create_conn"),
    (message_accumulator.MessageBatch, "_builder._build"),
    (message_accumulator.MessageBatch, "_builder._set_producer_state"),
]


@pytest.mark.parametrize("ours", OVERRIDES, ids=lambda ours: ours.__name__)
def test_what_we_override_is_still_in_the_base_and_is_called_alike(ours):
    for name in OVERRIDES[ours].split():
        mine, theirs = getattr(ours, name), getattr(ours.__mro__[1], name)
        if inspect.isfunction(mine) and mine.__name__ != "_unused":
            if ours is not driver._Listener:  # aiokafka awaits a listener if it can.
                assert inspect.iscoroutinefunction(mine) == inspect.iscoroutinefunction(theirs), name
            passed = inspect.signature(theirs).parameters.values()
            required = [p for p in passed if p.kind == p.POSITIONAL_OR_KEYWORD and p.default is p.empty]
            inspect.signature(mine).bind(*required)


def test_the_table_of_overrides_is_whole():
    for module in (app, assignor, driver, store):
        for ours in vars(module).values():
            if inspect.isclass(ours) and ours.__module__ == module.__name__:
                base = ours.__mro__[1]
                if base.__module__.startswith(("faust", "mode", "aiokafka")):
                    [written] = ast.parse(inspect.getsource(ours)).body
                    methods = {node.name for node in written.body if hasattr(node, "name")} - {"__init__"}
                    assert {name for name in methods if hasattr(base, name)} <= set(OVERRIDES[ours].split())


@pytest.mark.parametrize(("place", "name"), USES, ids=[f"{p.__qualname__}-{name}" for p, name in USES])
def test_the_libraries_still_use_the_name(place, name):
    assert re.search(rf"\b{re.escape(name)}\b", inspect.getsource(place))


def test_fausts_services_have_just_the_tasks_that_we_supervise_or_leave_out():
    def tasks(service):
        return {name for name, member in vars(service).items() if isinstance(member, ServiceTask)}

    assert tasks(Recovery) == {"_restart_recovery", "_slurp_changelogs", "_publish_stats"}
    assert tasks(Fetcher) == {"_fetcher"}
    assert tasks(Consumer) == {"_commit_handler", "_commit_livelock_detector"}


def test_a_framed_batch_has_all_that_the_producer_asks_of_a_builder():
    users = (message_accumulator.MessageBatch, message_accumulator.MessageAccumulator)
    asked = set(re.findall(r"builder\.(\w+)", "".join(map(inspect.getsource, users))))
    assert {"_build", "record_count"} <= asked
    assert not [name for name in asked if not hasattr(FramedBatch, name)]


def test_the_readers_requests_take_their_fields_in_the_order_that_it_gives():
    fields = ["max_wait_time", "min_bytes", "max_bytes", "isolation_level", "topics"]
    assert list(inspect.signature(FetchRequest).parameters)[:5] == fields
    assert list(inspect.signature(OffsetRequest).parameters) == ["replica_id", "isolation_level", "topics"]


def test_a_record_that_a_broker_finds_invalid_has_an_error_of_its_own():
    assert errors.for_code(87) is InvalidRecordError


def test_a_changelog_record_from_before_a_rebalance_never_reaches_recovery():
    """It was on its way while the queue was emptied, so records before it are gone."""

    async def rebalance():
        flow = app._Flow(initially_suspended=False)
        queue = app._ChangelogQueue(1, flow_control=flow, clear_on_resume=True)
        queue.app = holder = SimpleNamespace(consumer_generation_id=1)
        dropped, stale, *fresh = (
            SimpleNamespace(message=SimpleNamespace(generation_id=generation, offset=offset))
            for generation, offset in ((1, 0), (1, 1), (2, 0), (2, 1))
        )
        await queue.put(dropped)
        waiting = asyncio.create_task(queue.put(stale))
        flow.suspend()
        flow.clear()
        await asyncio.sleep(0)
        holder.consumer_generation_id = 2
        flow.resume()
        await waiting
        putting = asyncio.gather(*map(queue.put, fresh))
        assert [await queue.get(), await queue.get()] == fresh
        await putting

    asyncio.run(rebalance())


def test_responses_are_read_where_we_step_in():
    connection = aiokafka.conn.AIOKafkaConnection
    assert "AIOKafkaProtocol(self._closed_fut, reader, loop=loop)" in inspect.getsource(connection.connect)
    assert set(re.findall(r"reader\.(\w+)\(", inspect.getsource(connection))) == {"readexactly", "at_eof"}
    assert "self.max_size" in inspect.getsource(asyncio.selector_events._SelectorSocketTransport)
