"""An app frozen in mid-run, which every later release must open and carry on from.

`python -m tests.tasks.stored_state` writes the files of the current format, and refuses to replace any.
The records and steps here belong to those files, so they must not change either.
"""

import base64
import json
from pathlib import Path

import msgspec

from streamproc.state.format import FORMAT
from streamproc.tasks.plan import Position, read_plan
from tests.oracle_rows import HOUR, NEW_YEAR
from tests.simulation import DAY, EVENTS, IMPRESSIONS, App

ESTIMATORS = ["adaptive", "bank"]
LAST = NEW_YEAR + 5 * HOUR + 1_800


def records(first, stop):
    """Impressions and events as (ad, time), for a span of the 33 ten-minute steps up to `LAST`."""
    steps = range(first, stop)
    impressions = [(f"ad-{n % 5}", NEW_YEAR + step * 600) for step in steps for n in range(7 + step % 3)]
    return impressions, impressions[::4]


SPANS = [(0, 16), (16, 21), (21, 23), (23, 34)]


def send(app, first, stop):
    impressions, events = records(first, stop)
    app.send(IMPRESSIONS, 0, impressions)
    clicks = [{"ad_id": ad, "timestamp": time, "id": f"{first}-{n}"} for n, (ad, time) in enumerate(events)]
    app.send(EVENTS, 0, clicks)


def new_app(estimator):
    return App(1, 1, now=LAST + DAY, shards=2, estimator=estimator, event_id_field="id")


def frozen(estimator):
    """Hours are closed and open, counts wait unread, and so does input."""
    app = new_app(estimator)
    send(app, *SPANS[0])
    app.run(50)
    send(app, *SPANS[1])
    app.run(2)
    for shard in range(2):
        app.checkpoint(shard)
    send(app, *SPANS[2])
    app.count_step()
    app.flush()
    return app


def path_of(estimator, format_):
    return Path(__file__).with_name(f"format-{format_}") / f"{estimator}.json"


def text(data):
    return base64.b64encode(data).decode()


def save(app, path):
    positions = [[task, msgspec.json.encode(position).decode()] for task, position in app.positions.items()]
    stored = {
        "now": app.now,
        "plan": msgspec.json.encode(app.plan).decode(),
        "positions": positions,
        "tables": [{key.decode(): text(piece) for key, piece in table.items()} for table in app.tables],
        "unread counts": [
            [
                (end, text(data))
                for end, data in zip(log.ends, log.batches, strict=True)
                if end > app.positions[shard].next
            ]
            for shard, log in enumerate(app.counts)
        ],
        "rows": app.rows,
    }
    path.parent.mkdir(exist_ok=True)
    with path.open("x") as file:
        print(json.dumps(stored, indent=1), file=file)


def load(estimator, format_):
    stored, app = json.loads(path_of(estimator, format_).read_text()), new_app(estimator)
    app.now, app.rows, app.plan = stored["now"] + 2, stored["rows"], read_plan(stored["plan"].encode())
    app.plan.check(app.settings)
    for task, position in stored["positions"]:
        app.positions[task if isinstance(task, int) else tuple(task)] = msgspec.json.decode(
            position, type=Position
        )
    app.tables = [
        {key.encode(): base64.b64decode(piece) for key, piece in table.items()} for table in stored["tables"]
    ]
    for log, unread in zip(app.counts, stored["unread counts"], strict=True):
        log.ends, log.batches = [end for end, _ in unread], [base64.b64decode(data) for _, data in unread]
    for span in SPANS:
        send(app, *span)
    return app


if __name__ == "__main__":
    for name in ESTIMATORS:
        save(frozen(name), path_of(name, FORMAT))
