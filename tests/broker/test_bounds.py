"""What a real worker process holds, and how it ends."""

import json
import os
import time

import psutil

from tests.broker.deployment import labelled, spread
from tests.waiting import eventually


def test_bad_labels_do_not_keep_their_fetches_in_memory(deploy):
    site = deploy(partitions=1)
    site.teach(10)
    worker = site.start().serving()
    before = psutil.Process(worker.process.pid).memory_info().rss
    worker.stop()
    sound = json.dumps({"text": "hello", "label": "billing", "attachment": "x" * 4000}).encode()
    site.cluster.write(site.labels, ([sound] * 199 + [sound[:-9]]) * 400, site.cluster.producer(compression_type="lz4"))

    worker = site.start().serving()

    assert psutil.Process(worker.process.pid).memory_info().rss < before + (250 << 20)
    assert len(site.answered(400, site.dead)) == 400


def test_sigterm_ends_the_worker_cleanly_though_its_last_snapshot_is_still_being_written(deploy):
    site = deploy(partitions=1, settings={"snapshots.every": "1h"})
    worker = site.start(environment={**os.environ, "ENDLESS_SNAPSHOTS": "1"}).serving()
    site.teach(10)
    site.settle()

    worker.stop()

    assert "Stopping without the last snapshot" in worker.log


def test_replicas_weigh_a_label_from_the_future_alike_whatever_they_have_answered(deploy):
    any_time = {"labels": {"message.timestamp.after.max.ms": 1 << 50}}
    site = deploy(settings={"model.half_life": "1d"}, topic_settings=any_time)
    month_ago = round(time.time() - 30 * 86_400) * 1000
    site.cluster.write(site.labels, [each | {"timestamp": month_ago} for each in spread(labelled(40), 2)])
    answering = site.embed().has_learned(40).serving()
    site.ask(4)
    site.answered(4)
    site.cluster.write(site.labels, [{"value": labelled(1, seed=7)[0], "timestamp": 4_000_000_000_000}])
    eventually(lambda: answering.worker.engine.model.learned == 41)

    site.configure({"snapshots.location": "elsewhere"})
    later = site.embed().has_learned(41)

    for worker in (answering, later):
        state = worker.worker.engine.model.state()
        assert round(state.arrays["classes.weight"].sum() * state.meta["clock"]["scale"], 6) == 41
