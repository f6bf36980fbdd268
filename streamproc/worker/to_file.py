"""`replay --out`: the topics' history to a file. It joins no group and writes nothing to the cluster."""

import asyncio
import base64
import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from streamproc.decode.batches import Chunk
from streamproc.decode.decoder import Decoder
from streamproc.errors import BrokerError
from streamproc.files.writer import Writer
from streamproc.kafka.admin import Admin
from streamproc.kafka.connection import check_connection, client_options
from streamproc.kafka.failures import KAFKA_TROUBLE, describe, lasting
from streamproc.kafka.private.reader import PATIENCE, OutOfRange, Partition, Reader
from streamproc.kafka.topics import require_inputs
from streamproc.offline.history import History
from streamproc.offline.progress import Progress
from streamproc.offline.rates import rate_rows
from streamproc.offline.sources import add_seed
from streamproc.registry.formats import formats
from streamproc.settings.worker import WorkerSettings
from streamproc.tasks.count import CountTask, Letter
from streamproc.tasks.plan import inputs
from streamproc.worker.counting import bad_run, skip_lost
from streamproc.worker.survey import make_plan, patiently, sources

log = logging.getLogger(__name__)
Outcomes = Counter[str]


def dead_letter_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.dead-letters.jsonl")


def replay_to_file(settings: WorkerSettings, out: Path, progress: Progress) -> Outcomes:
    """Returns how many records met each outcome, and the number of rows."""
    with ExitStack() as stack:
        rows = stack.enter_context(Writer(out, inputs=filter(None, [settings.seed_counts])))
        history = stack.enter_context(History(settings))
        letters: list[Writer] = []

        def bury(partition: Partition, dead: list[Letter]) -> None:
            if not letters:
                letters.append(stack.enter_context(Writer(dead_letter_path(out))))
            letters[0].write(_letter_frame(partition, dead))

        if settings.seed_counts:
            add_seed(history, settings.seed_counts, progress)
        try:
            outcomes = asyncio.run(_count(settings, history, bury, progress))
        except KAFKA_TROUBLE as error:
            raise lasting(error) or BrokerError(f"the replay broke off: {describe(error)}") from None
        for part in rate_rows(history, settings, progress):
            rows.write(part)
        for note in history.notes:
            log.info("%s", note)
    if not letters:
        dead_letter_path(out).unlink(missing_ok=True)
    return outcomes + Counter(rows=rows.rows)


async def _count(
    settings: WorkerSettings,
    history: History,
    bury: Callable[[Partition, list[Letter]], None],
    progress: Progress,
) -> Outcomes:
    await check_connection(settings)
    options, values, outcomes = client_options(settings), formats(settings), Outcomes()
    async with Admin(options) as admin, Reader(options) as reader:
        widths = await admin.widths()
        require_inputs(settings, widths)
        plan = await make_plan(settings, True, values, admin, reader, widths)
        decoders = {topic: Decoder(fields, values) for topic, fields in inputs(settings).items()}
        tasks = {
            partition: CountTask(settings, plan, source, decoders[partition[0]], None, plan.created)
            for partition, source in sources(settings, widths).items()
        }

        def drain(partition: Partition) -> None:
            task = tasks[partition]
            task.settle(plan.created)
            if first := task.stopped_by:
                raise bad_run(partition, first)
            for side, cells in task.drain():
                history.add_cells(side, cells)
            dead, own = task.drain_letters()
            outcomes.update(own)
            if dead:
                bury(partition, dead)

        total, heard = sum(task.end - task.read for task in tasks.values()), time.monotonic()
        for partition, task in tasks.items():
            reader.seek(partition, task.read)
        while wanted := {partition for partition, task in tasks.items() if task.wants_input}:
            for partition, chunk in (await reader.fetch(wanted, 1)).items():
                task = tasks[partition]
                if isinstance(chunk, OutOfRange):
                    [start] = (await reader.offsets([partition], "start")).values()
                    [end] = (await reader.offsets([partition], "end")).values()
                    outcomes["lost"] += skip_lost(task, partition, start, end, settings.skip_lost_input)
                    reader.seek(partition, task.read)
                while isinstance(chunk, Chunk) and task.wants_input and task.read < chunk.next:
                    await patiently(task.add, chunk, plan.created)
                    if task.is_full or not task.wants_input:
                        drain(partition)
                heard = time.monotonic()
            if time.monotonic() - heard > 4 * PATIENCE:
                raise TimeoutError
            progress("Counting", 1 - sum(task.end - task.read for task in tasks.values()) / total)
        for partition in tasks:
            drain(partition)
    return outcomes


def _letter_frame(partition: Partition, letters: list[Letter]) -> pl.DataFrame:
    def text(data: bytes | None) -> str | None:
        return None if data is None else base64.b64encode(data).decode()

    rows = [
        (*partition, offset, reason.encode(errors="backslashreplace").decode(), text(key), text(value))
        for offset, key, value, reason in letters
    ]
    names = ("topic", "partition", "offset", "reason", "key_base64", "value_base64")
    schema = {name: pl.Int64 if name in ("partition", "offset") else pl.String for name in names}
    return pl.DataFrame(rows, schema, orient="row")
