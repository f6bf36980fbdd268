"""`streamproc explain`: why one ad has its rate."""

import sys

from streamproc.settings.explain import ExplainSettings


class Options(ExplainSettings):
    pass


def main(options: Options) -> None:
    from streamproc.inspect.explain import find_history, lines
    from streamproc.worker.logs import start_logging

    if not options.file:
        start_logging(options)
    text, encoding = "\n".join(lines(find_history(options), options)), sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
