"""How time and ads are divided."""

from typing import Self

from pydantic import Field, model_validator

from streamproc.settings.base import Moment, Settings, WholeDuration


class BucketSettings(Settings, title="Buckets and shards"):
    bucket: WholeDuration = Field(3_600, ge=1, le=366 * 86_400)
    """Length of a bucket. Buckets are aligned to the Unix epoch."""
    shards: int = Field(4, ge=1, le=1_024)
    """Groups into which ads are hashed. Each has its own prior, and runs on one worker at a time."""
    expire_after: WholeDuration = Field(90 * 86_400, ge=1)
    """An ad that is idle for longer leaves the state, and starts afresh if it returns."""

    @model_validator(mode="after")
    def _ads_outlive_a_bucket(self) -> Self:
        if self.expire_after < self.bucket:
            raise ValueError("--expire-after must be at least as long as --bucket")
        return self

    @property
    def expiry_buckets(self) -> int:
        """An ad last seen in bucket `b` keeps its state through bucket `b + expiry_buckets`."""
        return self.expire_after // self.bucket


class SpanSettings(Settings, title="Span of time"):
    from_: Moment | None = Field(None, validation_alias="streamproc_from")
    """Publish only buckets that start at or after this time (UTC unless it has an offset)."""
    until: Moment | None = None
    """Publish only buckets that start before this time. Not for run, which has no end."""
