"""Runs a command and writes what it cost: `measure.py RESULT_FILE COMMAND...`.

It is a process of its own because Linux starts a child's peak memory at its parent's.
"""

import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    began = time.monotonic()
    child = subprocess.Popen(sys.argv[2:])
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    status = child.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = {
        "cpu_s": usage.ru_utime + usage.ru_stime,
        "wall_s": time.monotonic() - began,
        "peak_mb": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    }
    Path(sys.argv[1]).write_text(json.dumps(cost))
    sys.exit(status != 0)
