import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

DOCS = Path(__file__).parents[2] / "docs"


@contextmanager
def demo(folder, *options):
    """The demo, in an environment that was set up for another cluster. It must leave only its report."""
    with tempfile.TemporaryDirectory() as scratch:
        foreign = {
            "STREAMPROC_SASL_USERNAME": "production",
            "STREAMPROC_AD_FIELD": "other",
            "TMPDIR": scratch,
        }
        with subprocess.Popen(
            [sys.executable, "-m", "streamproc", "demo", *options],
            cwd=folder,
            env=os.environ | foreign,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # A shell's background job ignores Ctrl-C, and would pass that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                yield process
            finally:
                process.kill()
        assert not list(Path(scratch).iterdir())
    assert [path.name for path in folder.iterdir()] == ["streamproc-demo.html"]
    page = (folder / "streamproc-demo.html").read_text()
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 3


def test_the_demo_shows_an_estimate_that_follows_the_step(tmp_path):
    with demo(tmp_path, "--seed", "11") as process:
        output = process.communicate()[0]
        assert process.returncode == 0, output
    assert "All 384 published rows have exactly" in output
    shown = [tuple(map(float, pair)) for pair in re.findall(r"ad-0 .*? ([\d.]+)% +([\d.]+)% ", output)]
    assert (shown[0][0], shown[-1][0]) == (0.1, 0.4)
    assert all(0.7 < estimate / truth < 1.3 for truth, estimate in (shown[0], shown[-1]))


def test_ctrl_c_ends_the_live_demo_with_a_report_and_no_process_left(tmp_path):
    with demo(tmp_path, "--live") as process:
        said = ""
        while "estimate" not in (line := process.stdout.readline()):
            assert line, said
            said += line
        family = psutil.Process(process.pid).children(recursive=True)
        # The history's rows come at once, shard by shard. By the next bucket's, every ad has some.
        began = time.monotonic()
        while time.monotonic() - began < 3:
            assert process.stdout.readline()
        process.send_signal(signal.SIGINT)
        output = process.communicate()[0]
        assert process.returncode == 130, output
    assert "true 0.100%" in line
    assert "Traceback" not in output
    assert len(family) >= 2
    assert not any(child.is_running() for child in family)


def test_the_manuals_example_of_the_plugin_passes(streamproc_inputs):
    example = re.search(r"```python\n(.*?)```", (DOCS / "testing.md").read_text(), re.DOTALL)[1]
    exec(example, names := {})
    names["test_our_records_are_counted"](streamproc_inputs)
