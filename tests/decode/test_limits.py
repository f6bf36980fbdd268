import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_input_past_a_limit_is_a_dead_letter_that_names_the_limit_under_a_cap_on_memory():
    """I8. Two good records stand around each case."""
    command = [sys.executable, "-m", "tests.decode.capped"]
    child = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-2_000:]
    outcomes = json.loads(child.stdout)
    assert outcomes.pop("id at the limit") == outcomes.pop("value at the limit") == [3, []]
    assert outcomes.pop("many large values") == [2, ["the value is larger than 8 MiB"] * 30]
    counted, reasons = outcomes.pop("bulky ids")
    assert (counted, [reason[:21] for reason in reasons]) == (2, ["ad_id is not a string"] * 12)
    limits = {
        "id": "longer than 1024 bytes",
        "nesting": "more than 128 deep",
        "endless nesting": "more than 128 deep",
        "value": "larger than 8 MiB",
    }
    assert len(outcomes) == len(limits) + 6
    for name, (counted, [reason]) in outcomes.items():
        assert counted == 2
        assert ("more than 64 MiB" if "bomb" in name else limits[name]) in reason
        assert len(reason) < 200
