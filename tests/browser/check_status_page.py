"""The status page in headless Chromium: `uv run pytest tests/browser/check_status_page.py`.

The file's name keeps it out of the usual run, since it needs `chromium` on the PATH.
"""

import html
import os
import random
import re
import shutil
import subprocess
import time
from urllib.parse import urlencode

import matplotlib.image
import numpy as np
import pytest

from tests.integration.conftest import app  # noqa: F401
from tests.integration.harness import until
from tests.integration.test_web import start_with_history, url_of
from tests.oracle_rows import HOUR
from tests.web.workers import ask

MARKUP = "\"'></svg><script>document.title='ran'</script><img src=x onerror=alert(1)>{{7*7}}"
ACCENT = np.array([0x0B, 0x7F, 0xC7]) / 255


@pytest.fixture
def visit(tmp_path):
    """Gives the page as the browser holds it, and a screenshot. Nothing may reach the browser's console."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "install Chromium"

    def visit(url, name):
        picture = tmp_path / f"{name}.png"
        command = [
            *(
                chromium,
                "--headless",
                "--disable-gpu",
                "--no-first-run",
                f"--user-data-dir={tmp_path / name}",
            ),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            *(
                "--disable-quic",
                "--no-proxy-server",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ),
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            *(
                "--enable-logging=stderr",
                "--window-size=1100,1500",
                f"--screenshot={picture}",
                "--dump-dom",
                url,
            ),
        ]
        result = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True)
        assert "CONSOLE" not in result.stderr
        return result.stdout, matplotlib.image.imread(picture)[..., :3]

    return visit


def test_the_page_draws_a_history_and_shows_markup_as_text(app, visit):  # noqa: F811
    rng, start = random.Random(2), int(time.time()) // HOUR * HOUR - 50 * HOUR
    impressions = [
        (ad, start + hour * HOUR + second)
        for hour in range(48)
        for second in range(0, HOUR, 20)
        for ad in ("ad-7", MARKUP)
    ]
    events = [seen for seen in impressions if rng.random() < (0.02 if seen[1] < start + 24 * HOUR else 0.06)]
    [url] = map(url_of, start_with_history(app, impressions, events, disks="a"))
    app.wait_for_rows(96)
    until(lambda: ask(url, "/readyz").status == 200)

    for name, ad in {"plain": "ad-7", "markup": MARKUP}.items():
        page, pixels = visit(f"{url}/?{urlencode({'ad': ad})}", name)
        assert "This worker is running, with 4 of 4 shards" in page
        assert html.unescape(re.search(r"<h2>(.*?)</h2>", page)[1]) == ad
        assert html.unescape(re.search(r'name="ad" required="" value="(.*?)"', page)[1]) == ad
        assert not re.search("<script|<img", re.sub(r'value=".*?"', "", page))
        assert f"<title>{app.id} " in page
        assert len(re.findall(r"<tr><td>\d{4}-", page)) == 48
        # The line has its colour only if the browser took the style, and it must rise with the rate.
        ys, xs = np.nonzero(np.abs(pixels - ACCENT).max(axis=2) < 0.03)
        left, right = np.quantile(xs, [0.35, 0.9])
        assert np.ptp(xs) > 700
        assert np.median(ys[xs > right]) < np.median(ys[xs < left]) - 30
