"""An error code that aiokafka's table lacks."""

from aiokafka import errors


class InvalidRecordError(errors.BrokerResponseError):  # type: ignore[misc]
    """A broker's validation has refused a record. aiokafka would call it an unknown error."""

    errno, message = 87, "INVALID_RECORD"


errors.kafka_errors[InvalidRecordError.errno] = InvalidRecordError
