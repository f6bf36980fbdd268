"""`python -m streamproc.worker.warm` compiles the kernels, so that no worker has to when it starts.

It passes a few records through both stages, with each estimator.
"""

import time

from streamproc.columns.texts import Texts
from streamproc.decode.batches import Chunk, read_chunk
from streamproc.decode.decoder import Decoder
from streamproc.estimate.fleet import ESTIMATORS
from streamproc.kafka.private.batch import FramedBatch
from streamproc.publish.framing import frame
from streamproc.publish.routing import Destination, row_batches
from streamproc.registry.avro import AvroValues
from streamproc.registry.client import Schema
from streamproc.settings.records import Side
from streamproc.settings.worker import WorkerSettings
from streamproc.tasks.count import CountTask
from streamproc.tasks.plan import Plan
from streamproc.tasks.shard import ShardTask

ROOM = 1 << 20
RECORDS = 200


def _chunk(values: list[bytes]) -> Chunk:
    [framed] = frame(None, Texts.of_bytes(values), ROOM)
    return read_chunk(FramedBatch(framed, transactional=False).to_bytes(), 0)


def warm() -> None:
    AvroValues(0, Schema("AVRO", '"long"', {}), ["ad_id"]).read(Texts.of_bytes([b"\2"]))
    now = time.time()
    values = [b'{"ad_id":%d,"campaign":%d,"timestamp":%d}' % (n, n % 3, now - n * 60) for n in range(RECORDS)]
    values[0] = b'{"ad_id":"a","campaign":"c","timestamp":"%d"}' % now
    ends = dict.fromkeys(range(len(Side)), RECORDS)
    plan = Plan("warm", now, {}, "", 0, starts=dict.fromkeys(ends, 0), ends=ends)
    for estimator in ESTIMATORS:
        for campaign in (None, "campaign"):
            settings = WorkerSettings.model_validate(
                {"estimator": estimator, "campaign_field": campaign, "shards": 1}
            )
            shard, counts = ShardTask(settings, plan, {}, None, ROOM), list[bytes]()
            for side in Side:
                task = CountTask(settings, plan, side, Decoder([settings.fields(side)]), None, now)
                task.add(_chunk(values), now)
                counts += [message for _, message in task.checkpoint(ROOM).messages]
            shard.add(_chunk(counts))
            while rows := shard.close(RECORDS):
                row_batches(rows, slice(None), Destination("", 1, ROOM), None)
            shard.ads.fleet.fallback()


if __name__ == "__main__":
    warm()
