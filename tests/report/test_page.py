import base64
import re

from streamproc.report.page import Page

HOSTILE = '<script>alert(1)</script>"$\\nosuch{$ 広告'


def test_users_text_stays_text_in_the_page_and_its_plots(tmp_path):
    page = Page(HOSTILE, HOSTILE)
    for add in (page.heading, page.text, page.code):
        add(HOSTILE)
    page.table([HOSTILE], [[HOSTILE]])
    with page.plot(HOSTILE) as figure:
        figure.subplots().set_title(HOSTILE)
    page.write(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in html
    assert html.count("&lt;script&gt;alert(1)&lt;/script&gt;&#34;") == 10
    (source,) = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert base64.b64decode(source.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")


def test_log_axes_are_labelled_with_plain_numbers():
    with Page("").plot("") as figure:
        axes = figure.subplots()
        axes.loglog([2, 7], [1e-5, 1e-2])
    labels = {label.get_text() for label in axes.get_xticklabels(which="both") + axes.get_yticklabels()}
    assert {"4", "0.001"} <= labels
    assert not any("$" in label for label in labels)
