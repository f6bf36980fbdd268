"""Why a producer has failed for good. Its records get a copy of the error, which has lost its cause."""

from aiokafka import AIOKafkaProducer


def fatal_error(producer: AIOKafkaProducer) -> BaseException | None:
    task = producer._sender.sender_task
    return task.exception() if task and task.done() and not task.cancelled() else None
