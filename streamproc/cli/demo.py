"""`streamproc demo`"""

from pathlib import Path

from pydantic import Field

from streamproc.settings.base import Settings


class Options(Settings):
    live: bool = False
    """Keep traffic and a worker going, with 10-second buckets and a status page, until Ctrl-C."""
    report: Path = Path("streamproc-demo.html")
    """Where the report is written."""
    seed: int = Field(0, ge=0)
    """The same seed gives the same traffic."""


def main(options: Options) -> None:
    from streamproc.local.demo import demo

    demo(options.report, options.seed, options.live)
