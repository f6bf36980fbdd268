"""Which ad to explain, and where its rows are."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from streamproc.settings.base import Duration, Positional
from streamproc.settings.worker import WorkerSettings


class ExplainSettings(WorkerSettings, title="The ad to explain"):
    """It takes a worker's options, so that one command line or TOML file serves both."""

    ad: Annotated[str, Positional] = Field(min_length=1, pattern=r"^[^\x00\x01]*$")
    """The ad's id, as in the output's ad_id. Put -- before one that starts with a dash."""
    campaign: str | None = Field(None, min_length=1)
    """The ad's campaign, if several have an ad with this id."""
    file: Path | None = None
    """Read the rows from this output of estimate or replay, in place of --output-topic."""
    last: int = Field(24, ge=1)
    """How many of the ad's latest rows to show."""
    scan_time: Duration = Field(10, ge=1)
    """How long to search the output topic, from its newest rows backwards."""
