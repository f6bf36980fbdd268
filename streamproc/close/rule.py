"""The settings by which `run` closes buckets, in seconds."""

from typing import NamedTuple


class Rule(NamedTuple):
    bucket: int
    grace: float
    max_wait: float
    settle: float
    patience: float
    checkpoint_interval: float

    def due_at(self, time: float) -> int:
        """The last bucket whose grace has run out by then."""
        return int((time - self.grace) // self.bucket) - 1
