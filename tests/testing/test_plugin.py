import subprocess
import sys

COUNTED_STARTS = """
import contextlib, pathlib, types
import streamproc.local.broker

@contextlib.contextmanager
def counted():
    with open("log", "a", buffering=1) as log:
        print("start", file=log)
        if pathlib.Path("broken").exists():
            raise OSError("no room")
        yield types.SimpleNamespace(address="somewhere:1")
        print("stop", file=log)

streamproc.local.broker.LocalKafka = counted
"""

USES_KAFKA = """
import pytest

@pytest.mark.parametrize("number", range(4))
def test_it(kafka_broker, number):
    assert kafka_broker == "somewhere:1"
"""


def run_pytest(folder, tests, *options):
    (folder / "conftest.py").write_text(COUNTED_STARTS)
    (folder / "test_it.py").write_text(tests)
    command = [sys.executable, "-m", "pytest", "--streamproc-kafka=local", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def test_parallel_workers_share_one_broker_which_is_stopped_at_the_end(tmp_path):
    output = run_pytest(tmp_path, USES_KAFKA, "-n2")
    assert "4 passed" in output
    assert "kafka_broker: local Kafka 4.4.0" in output
    assert (tmp_path / "log").read_text().split() == ["start", "stop"]


def test_without_a_broker_tests_fail_and_do_not_skip(tmp_path):
    (tmp_path / "broken").touch()
    output = run_pytest(tmp_path, USES_KAFKA)
    assert "4 errors" in output
    assert "Kafka did not start: OSError: no room" in output


def test_a_run_that_needs_no_kafka_starts_none_and_imports_nothing_heavy(tmp_path):
    tests = (
        "import sys\ndef test_it(): assert not {'numpy', 'aiokafka', 'jgo', 'pydantic'} & set(sys.modules)"
    )
    assert "1 passed" in run_pytest(tmp_path, tests)
    assert not (tmp_path / "log").exists()
