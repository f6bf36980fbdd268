"""Which of Kafka's errors pass by themselves, and what to tell the user about the others."""

from aiokafka import errors

from streamproc.decode.batches import CorruptFetchError
from streamproc.errors import BrokerError
from streamproc.kafka.private.codes import InvalidRecordError

KAFKA_TROUBLE = (errors.KafkaError, TimeoutError, ConnectionError, CorruptFetchError)


class TaskEndedError(Exception):
    """Something that should run as long as the worker is in its group has ended, with no error."""

    def __init__(self, task: object) -> None:
        """`task` is a coroutine, or words for it."""
        super().__init__(f"{getattr(task, '__qualname__', task)} ended unasked")


_ACLS = "`streamproc doctor` lists the ACLs needed"
_SIZE = "raise the topic's max.message.bytes"
_LASTING: dict[type[BaseException], str] = {
    errors.TopicAuthorizationFailedError: _ACLS,
    errors.GroupAuthorizationFailedError: _ACLS,
    errors.TransactionalIdAuthorizationFailed: _ACLS,
    errors.ClusterAuthorizationFailedError: _ACLS,
    errors.MessageSizeTooLargeError: _SIZE,
    errors.RecordListTooLargeError: _SIZE,
    InvalidRecordError: "turn off the topic's validation of records",
    errors.InvalidTimestampError: "check this machine's clock",
    errors.InvalidSessionTimeoutError: "choose a --session-timeout that the brokers allow",
    errors.InvalidTransactionTimeout: "raise the brokers' transaction.max.timeout.ms",
    errors.InconsistentGroupProtocolError: "another program uses this group: choose another --app-id",
    errors.PolicyViolationError: "check the cluster's policy",
    errors.UnsupportedVersionError: "this broker is too old",
    errors.IncompatibleBrokerVersion: "this broker is too old",
    CorruptFetchError: "check the topic with Kafka's own tools",
}


def describe(error: BaseException) -> str:
    """An error's first note says what we were doing."""
    steps = getattr(error, "__notes__", ())
    while error.__cause__ and type(error) is errors.KafkaError:
        error = error.__cause__
    text = str(error) or "no answer in time" if isinstance(error, TimeoutError) else str(error)
    if isinstance(error, errors.ProducerFenced):
        text = "another worker has taken over a task, or its transaction took too long"
    elif not isinstance(error, TimeoutError | TaskEndedError) and type(error).__name__ not in text:
        text = f"{type(error).__name__} {text}".strip()
    return f"{text} (while {steps[0]})" if steps else text


def lasting(error: BaseException | None) -> BrokerError | None:
    """An error for the user if trying again cannot help."""
    while error:
        if advice := _LASTING.get(type(error)):
            return BrokerError(f"Kafka refused us: {describe(error)}; {advice}")
        error = error.__cause__
    return None
