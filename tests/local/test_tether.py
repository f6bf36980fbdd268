import signal
import subprocess
import sys
import time

import psutil
import pytest

from streamproc.local.tether import Tethered

PARENT = """
import pathlib, sys, time
from streamproc.local.tether import Tethered
child = Tethered(["sh", "-c", "trap '' TERM HUP; sleep 300 & wait"], pathlib.Path(sys.argv[1]))
print(flush=True)
time.sleep(300)
"""


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_child_and_its_own_children_end_with_the_parent(ending, tmp_path):
    with subprocess.Popen([sys.executable, "-c", PARENT, tmp_path / "log"], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        while len(family := psutil.Process(parent.pid).children(recursive=True)) < 3:
            time.sleep(0.01)
        parent.send_signal(ending)
    psutil.wait_procs(family, timeout=2)
    assert not alive(family)


def test_a_child_that_ignores_the_request_to_stop_is_killed(tmp_path):
    child = Tethered(["sh", "-c", "trap '' TERM; echo deaf; sleep 300"], tmp_path / "log")
    while not (tmp_path / "log").read_text():
        time.sleep(0.01)
    child.stop(patience=0.1)
    assert child.process.returncode == -signal.SIGKILL
