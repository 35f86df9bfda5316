"""The join and the predictions topic, which adds to its labelled events and must never hold them up."""

import json

from streamnb.join import service
from tests.broker.deployment import BAD
from tests.broker.test_join import DEFAULT, Joining, expect


def answer(join, id, partition, offset, producer=None):
    """Write a prediction as a worker would."""
    source = {"topic": join.deployment.events, "partition": partition, "offset": offset}
    prediction = {"id": id, "label": "ham", "confidence": 0.75, "probabilities": {"ham": 0.75}, "source": source}
    join.cluster.write(join.deployment.predictions, [{"value": json.dumps(prediction), "partition": 0}], producer)


def test_a_label_that_is_learned_before_its_event_is_answered_gets_that_answer_and_counts_once(deploy):
    join = Joining(site := deploy())
    running = join.embed()
    join.send("m")
    join.send_feedback("spam", "m")
    join.emitted(1)
    worker = site.embed()
    [prediction] = site.answered(1)
    join.emitted(2)
    join.send_feedback("ham", "m")

    served = {key: prediction[key] for key in ("label", "confidence", "probabilities", "reason")}
    written = [
        (each.get("previous_label"), each["label"], each.get("prediction")) for each in site.answered(3, site.labels)
    ]
    assert written == [(None, "spam", None), ("spam", "spam", served), ("spam", "ham", served)]
    running.until(lambda: (running.stats.join.written, running.stats.join.with_prediction) == (3, 2))
    worker.until(lambda: worker.stats.learned == 3)
    assert worker.worker.engine.model.summary().classes == {"ham": 1}


def test_a_stalled_worker_puts_off_no_default_and_stray_predictions_expire_with_no_dead_letter(deploy):
    join = Joining(site := deploy(), DEFAULT | {"join.keep": "2s"})
    site.cluster.write(site.predictions, [BAD])
    answer(join, "stray", 0, 99)
    stalled = site.cluster.producer(transactional_id=site.group + "-stalled", transaction_timeout_ms=600_000)
    stalled.begin_transaction()
    answer(join, "m", 0, 0, stalled)
    join.send("m")
    running = join.embed()

    assert join.emitted(1) == expect(["m"], (None, "ham"))
    running.until(lambda: (b"stray", None) in [(m.key(), m.value()) for m in site.cluster.read(join.names.changelog)])
    assert (running.stats.skipped, site.answers(site.dead)) == (1, [])
    stalled.abort_transaction(30)


def test_predictions_that_are_missing_never_read_or_expired_are_no_gap(deploy, monkeypatch):
    monkeypatch.setattr(service, "ASK_FOR_PREDICTIONS_EVERY", 0.5)
    join = Joining(site := deploy())
    running = join.embed().serving()
    site.cluster.delete(site.predictions)
    running.until(lambda: not running.worker._reads_predictions)
    join.send("a", "b")
    join.send_feedback("spam", "a", "b")
    assert join.emitted(2) == expect("ab", (None, "spam"))
    running.stop()

    site.cluster.create(site.predictions, 2)  # so the group has offsets in every topic but this, as after an upgrade
    answer(join, "expired", 0, 7)
    site.cluster.expire_all(site.predictions)
    answer(join, "a", 0, 0)
    running = join.embed()
    running.until(lambda: running.stats.join.with_prediction == 1).stop()

    answer(join, "expired", 0, 8)
    answer(join, "expired", 0, 9)
    site.cluster.expire_all(site.predictions)
    answer(join, "b", 1, 0)
    join.embed()
    assert join.emitted(4) == expect("ab", (None, "spam"), ("spam", "spam"))
