"""`streamproc doctor`: takes the options of `run`, and says whether it would work."""

from functools import partial

from streamproc.cli import run


class Options(run.Options):
    replay: bool = False
    """Check for a replay to --output-topic, whose internal topics have other names."""


def main(options: Options) -> None:
    from streamproc.inspect.doctor.examine import examine

    examine(options, options.replay, partial(print, flush=True))
