"""The app's name and its topics."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from streamproc.settings.base import Settings
from streamproc.settings.connection import ConnectionSettings as ConnectionSettings


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or not name.strip("."):
        raise ValueError("Kafka allows up to 249 letters, digits, dots, dashes and underscores")
    return name


Name = Annotated[str, AfterValidator(_name)]


class TopicSettings(Settings, title="Topics"):
    app_id: Name = Field("streamproc", max_length=200)
    """Workers with the same id share the work. Internal topics, group and transactional ids start with it."""
    impressions_topic: Name = "impressions"
    """Topic with the impressions."""
    events_topic: Name = "events"
    """Topic with the clicks or conversions. It may be the impressions' topic, with --events-filter."""
    output_topic: Name = "ad-rates"
    """Topic for the estimates."""
    dead_letter_topic: Name | None = None
    """Topic for records that cannot be read. Default: the app id and -dead-letters."""
    latest_topic: Name | None = None
    """Compacted topic for each ad's latest row, and a fallback for unseen ads."""
    create_topics: bool = True
    """Create the output and internal topics if they are missing. An input is never created."""
    replication_factor: int | None = Field(None, ge=1)
    """Replicas of the topics that are created. Default: 3, or as many as there are brokers."""
