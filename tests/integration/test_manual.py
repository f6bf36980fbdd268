"""Every `streamproc` command that the manual shows is run, page by page and in order.

The demo and the local broker have their own tests, and deploy/check runs those of deployment.
"""

import gzip
import os
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from streamproc.local.broker import free_ports
from streamproc.local.tether import Tethered
from tests.integration.harness import until, value
from tests.oracle_rows import HOUR, iso, traffic

ROOT = Path(__file__).parents[2]


def commands(page):
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL)
    lines = "\n".join(blocks).replace("\\\n", " ").splitlines()
    found = (re.fullmatch(r"(?:\$ )?(?:uv run )?streamproc (?!demo|broker)(.*)", line) for line in lines)
    return [match[1] for match in found if match]


def write_examples(folder, impressions, events):
    """The files that the manual names."""
    rng, ads = random.Random(0), sorted({ad for ad, _ in impressions})
    ages = [f"{(low := rng.randrange(13, 50))}-{low + rng.randrange(20)}" for _ in range(400)]
    hours = sorted({iso(time // HOUR * HOUR) for _, time in impressions})
    tables = {
        "counts.csv": ["ad_id,hour,impressions,events"]
        + [f"{ad},{hour},1000,{rng.randrange(20)}" for hour in hours for ad in ads],
        "rates.csv": ["ad_id,bucket_start,impressions,events"] + [f"{ad},{hours[0]},900,9" for ad in ads],
        "targeting.csv": ["ad_id,age", *map(",".join, zip(ads, ages, strict=False))],
        "ads.csv": ["age,country,impressions,clicks,spend"]
        + [f"{age},{rng.choice('AB')},{rng.randrange(900, 5000)},{rng.randrange(40)},2.5" for age in ages],
        "log.csv": ["ad_id,timestamp,click"] + [f"{ad},{iso(t)},{int(t % 9 == 0)}" for ad, t in impressions],
        "Ad group report.csv": [
            "Ad group report",
            "Campaign,Ad group,Impr.,Clicks",
            'Spring,Shoes,"2,339",41',
        ],
    }
    for name, lines in tables.items():
        (folder / name).write_text("\n".join(lines))
    for name, records in (("impressions", impressions), ("clicks", events)):
        lines = b"\n".join(value(*record, campaign_id=record[0][-1]) for record in records)
        (folder / f"{name}.jsonl.gz").write_bytes(gzip.compress(lines))
        (folder / name).mkdir()
        (folder / name / "part.jsonl").write_bytes(lines)


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if commands(page)],
    ids=lambda page: page.name,
)
def test_the_commands_of_a_page_work(page, app, tmp_path):
    impressions, events = traffic(random.Random(1), seconds=60 * HOUR)
    write_examples(tmp_path, impressions, events)
    app.create_inputs().send(impressions, events)
    own = {"BROKER": app.broker, "APP_ID": app.id, "OUTPUT_TOPIC": app.output}
    own |= {"IMPRESSIONS_TOPIC": app.impressions, "EVENTS_TOPIC": app.events}
    environment = os.environ | {f"STREAMPROC_{name}": setting for name, setting in own.items()}
    for line in commands(page):
        ours = line.replace("localhost:9092", app.broker).replace("ad-rates", app.output)
        ours = re.sub(r"--web-port \d+", f"--web-port {next(free_ports())}", ours)
        ours = re.sub(r"--app-id \S+", f"--app-id {app.id}", ours)
        command = [sys.executable, "-m", "streamproc", *shlex.split(ours, comments=True)]
        if line.startswith("run"):
            worker = Tethered([*command, "--data-dir", tmp_path], log := tmp_path / "run.log", environment)
            app.workers.append(worker)
            until(lambda: "Running" in log.read_text(), what=log.read_text)
            worker.stop()
            assert worker.process.returncode == 0, log.read_text()
        else:
            result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert result.returncode == 0, f"{line}: {result.stdout}{result.stderr}"
