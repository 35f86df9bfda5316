"""A worker whose model is slow to refit, or slow to read an event."""

import json
import threading

from streamnb.engine import EMBEDDED_TEXTS, Engine
from streamnb.model import tables
from tests.broker.deployment import FIELDS
from tests.embedding import MODEL, REWORDED, TAUGHT


def test_answers_go_on_while_a_refit_runs(deploy, monkeypatch):
    site, began, may_end, refit = (
        deploy(settings={"model.method": None}),
        threading.Event(),
        threading.Event(),
        tables.refit,
    )

    def slow_refit(*arguments):
        if threading.current_thread().name == "refit":
            began.set()
            assert may_end.wait(120)
        return refit(*arguments)

    monkeypatch.setattr(tables, "refit", slow_refit)
    site.teach(1000)
    worker = site.embed()
    worker.serving()
    site.teach(3000, seed=2)
    worker.has_learned(4000)
    worker.until(began.is_set)

    site.ask(100)
    assert {prediction["learned"] for prediction in site.answered(100)} == {4000}
    may_end.set()
    worker.until(lambda: worker.worker.engine.model._tables.fit.support > 2000)
    site.finish()


def test_a_backlog_of_texts_is_embedded_in_short_turns(deploy, monkeypatch):
    sizes, process = [], Engine.process

    def noting(engine, records, task):
        if records.topic:
            sizes.append(len(records))
        return process(engine, records, task)

    monkeypatch.setattr(Engine, "process", noting)
    site, count = (
        deploy(
            partitions=1,
            settings={
                "model.method": None,
                **dict.fromkeys(f"fields.{name}" for name in FIELDS),
                "fields.text.kind": "text",
                "fields.text.embed": MODEL,
            },
        ),
        3 * EMBEDDED_TEXTS,
    )
    site.cluster.write(site.labels, [json.dumps(TAUGHT[n % 9] | {"id": n}).encode() for n in range(count)])
    site.cluster.write(
        site.events, [json.dumps({"id": n, "text": REWORDED[n % 3]["text"]}).encode() for n in range(count)]
    )

    site.embed()
    predictions = site.answered(count)

    assert [(each["label"], each["learned"]) for each in predictions] == [
        (REWORDED[n % 3]["label"], count) for n in range(count)
    ]
    assert max(sizes) <= EMBEDDED_TEXTS
    site.finish()
