"""Runs streamproc's command line in a process that a test can reach into. The product has no such hooks.

On SIGUSR1 it carries out the order in the file that ORDERS names, and puts the answer in its place.
"""

import asyncio
import gc
import json
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

import psutil


def start(app, *options, waits, **constants):
    """As `App.start`. `constants` replace those of that name in streamproc's worker."""
    orders = app.folder / f"orders-{len(app.workers)}"
    command = app.command
    app.command = lambda *arguments, **more: [sys.executable, __file__, *command(*arguments, **more)[3:]]
    try:
        worker = app.start(
            *options, waits=waits, env={"ORDERS": str(orders), "CONSTANTS": json.dumps(constants)}
        )
    finally:
        del app.command
    worker.orders = orders
    return worker


def order(worker, *words):
    from tests.integration.harness import until

    answer = worker.orders.with_suffix(".answer")
    answer.unlink(missing_ok=True)
    worker.orders.write_text(json.dumps(words))
    worker.process.send_signal(signal.SIGUSR1)
    until(answer.exists, what=worker.log.read_text, pause=0.05)
    return json.loads(answer.read_text())


def cancel(name):
    """Cancels one task that is inside the coroutine of this name."""
    for task in asyncio.all_tasks():
        awaited = task.get_coro()
        while awaited is not None:
            if getattr(awaited, "__name__", None) == name:
                return task.cancel()
            awaited = getattr(awaited, "cr_await", None)
    return False


def break_agent():
    from streamproc.tasks.count import CountTask

    def add(*_):
        raise ZeroDivisionError("a bug in the count task")

    CountTask.add = add


def starve(topic, number):
    """No more records of this partition reach its task."""
    from streamproc.worker.runner import Runner

    feed = Runner.feed
    Runner.feed = lambda self, chunk: (
        asyncio.sleep(0) if self.partition == (topic, number) else feed(self, chunk)
    )


def hang_next_restore():
    """It never starts reading the changelog."""
    from streamproc.kafka.private.driver import ChunkConsumer

    async def hang(*_):
        ChunkConsumer.seek_wait = seek_wait
        await asyncio.Event().wait()

    seek_wait, ChunkConsumer.seek_wait = ChunkConsumer.seek_wait, hang


def fill_disk():
    usage = shutil.disk_usage
    shutil.disk_usage = lambda path: usage(path)._replace(free=4_096)


def census():
    """What the process holds. It collects no garbage: the worker has to."""
    names = [type(thing).__name__ for thing in gc.get_objects()]
    kinds = ("ChunkApp", "ShardTask", "CountTask", "AIOKafkaProducer")
    held = {"tasks": len(asyncio.all_tasks()), "threads": threading.active_count()}
    return (
        held
        | {"sockets": len(psutil.Process().net_connections())}
        | {kind: names.count(kind) for kind in kinds}
    )


def _obey():
    orders = Path(os.environ["ORDERS"])
    name, *arguments = json.loads(orders.read_text())
    orders.write_text(json.dumps(globals()[name](*arguments)))
    orders.rename(orders.with_suffix(".answer"))


if __name__ == "__main__":
    from streamproc.cli.main import main
    from streamproc.worker import duties, membership, setup, status

    for constant, setting in json.loads(os.environ["CONSTANTS"]).items():
        [module] = [module for module in (duties, membership, setup, status) if hasattr(module, constant)]
        setattr(module, constant, setting)
    signal.signal(signal.SIGUSR1, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(_obey))
    main()
