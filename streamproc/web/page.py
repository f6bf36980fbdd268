"""The status page: one document, with no script and nothing to fetch."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import jinja2

from streamproc.inspect import spelling
from streamproc.inspect.history import History
from streamproc.publish.rows import spell_time
from streamproc.settings.worker import WorkerSettings
from streamproc.tasks.plan import inputs
from streamproc.web import chart, metrics
from streamproc.web.estimates import Estimate
from streamproc.worker.status import Status

STYLE = files("streamproc.web").joinpath("page.css").read_text("utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(STYLE.encode()).digest()).decode()
POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)


@dataclass
class AdView:
    """What could be found out about the ad that was asked for, and why the rest could not."""

    ad: str
    campaign: str | None
    estimate: Estimate | None = None
    problem: str | None = None
    history: History | None = None
    history_problem: str | None = None


def render(status: Status, settings: WorkerSettings, view: AdView | None) -> str:
    rows = view.history.rows if view and view.history else []
    return _template().render(
        status=status,
        settings=settings,
        inputs=inputs(settings),
        view=view,
        plot=chart.chart(rows, settings.bucket) if rows else None,
    )


def _span(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    size, unit = next(
        (unit for unit in ((86_400, "days"), (3_600, "h"), (60, "min")) if seconds >= 2 * unit[0]), (1, "s")
    )
    return f"{seconds / size:,.0f} {unit}"


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("streamproc.web", ""),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.globals |= {"style": STYLE, "spelling": spelling, "chart": chart, "metrics": metrics}
    templates.filters |= {"number": "{:,}".format, "span": _span, "time": spell_time}
    return templates.get_template("page.html")
