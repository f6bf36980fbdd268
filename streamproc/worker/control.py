"""The control topic: the app's plan, and where each task resumes."""

import asyncio

import msgspec

from streamproc.decode.records import Records, read_records
from streamproc.errors import StateError
from streamproc.kafka.private.reader import Partition, Reader
from streamproc.kafka.topics import PLAN, POSITIONS, Names
from streamproc.kafka.transactions import Transactor
from streamproc.tasks.plan import Plan, Position, read_plan


def task_name(partition: Partition) -> str:
    return f"{partition[0]}/{partition[1]}"


class Control:
    """It needs a reader of its own."""

    def __init__(self, reader: Reader, names: Names) -> None:
        self._reader, self._topic = reader, names.control
        self._values: dict[int, dict[bytes | None, bytes | None]] = {PLAN: {}, POSITIONS: {}}
        self._read = {PLAN: 0, POSITIONS: 0}
        self._turn = asyncio.Lock()

    async def plan(self) -> Plan | None:
        """Read anew each time, since the topic may not be the one that it was."""
        async with self._turn:
            self._values[PLAN], self._read[PLAN] = {}, 0
            stored = (await self._catch_up(PLAN, wait=False)).get(b"plan")
        return read_plan(stored) if stored else None

    async def plan_is_being_written(self) -> bool:
        partition = self._topic, PLAN
        return await self._reader.offsets([partition], "end") != await self._reader.offsets(
            [partition], "stable"
        )

    async def positions(self, wait: bool) -> dict[str, Position]:
        """By task. With `wait`, they include every transaction that has committed by now."""
        async with self._turn:
            stored = await self._catch_up(POSITIONS, wait)
        try:
            return {
                key.decode(): msgspec.json.decode(value, type=Position)
                for key, value in stored.items()
                if key and value
            }
        except ValueError:
            raise StateError(f"the topic {self._topic} holds a record that is not ours") from None

    async def _catch_up(self, number: int, wait: bool) -> dict[bytes | None, bytes | None]:
        partition, values = (self._topic, number), self._values[number]
        start = max(self._read[number], (await self._reader.offsets([partition], "start"))[partition])
        stop = (await self._reader.offsets([partition], "end" if wait else "stable"))[partition]
        async for chunk in self._reader.read(partition, start, stop):
            for records in read_records(chunk):
                if isinstance(records, Records):
                    values.update(
                        (records.keys[row], records.values[row]) for row in range(len(records.keys))
                    )
            self._read[number] = chunk.next
        return values


async def send_plan(transactor: Transactor, names: Names, plan: Plan) -> None:
    await transactor.send(names.control, PLAN, b"plan", msgspec.json.encode(plan))


async def send_position(
    transactor: Transactor, names: Names, partition: Partition, position: Position
) -> None:
    """Send it last. While its transaction is open, a worker that is taking over tasks has to wait."""
    await transactor.flush()
    await transactor.send(
        names.control, POSITIONS, task_name(partition).encode(), msgspec.json.encode(position)
    )
    await transactor.send_offset(names.group, *partition, position.next)
