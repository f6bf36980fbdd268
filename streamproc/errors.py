"""Errors by whose fault they are. Each message says what is wrong, where, and what to do next."""


class StreamprocError(Exception):
    """A failure that the command line shows as one line, with its own exit code."""

    exit_code = 1


class SettingsError(StreamprocError):
    """An option is wrong, or does not fit the cluster or the app's stored settings."""

    exit_code = 2


class InputError(StreamprocError):
    """A file or topic holds something that cannot be read, or has lost records."""

    exit_code = 3


class BrokerError(StreamprocError):
    """Kafka is unreachable, or refuses what we need."""

    exit_code = 4


class StateError(StreamprocError):
    """Stored state is missing, damaged, or of an unknown format."""

    exit_code = 5
