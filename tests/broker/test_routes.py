"""Predictions go to their classes' topics in one transaction, and all that reads predictions knows those topics."""

import json
import shutil

import pytest

from streamnb.demo.tickets import TROUBLES
from streamnb.kafka.errors import Gap
from streamnb.worker.checks import Checks
from tests.broker.faults import SETTINGS, Storm
from tests.broker.test_join import Joining
from tests.broker.test_resuming import lose_snapshots, run, sources
from tests.waiting import eventually

TEXTS = {"spam": "win prize", "ham": "lunch noon", None: "unheard of"}


@pytest.fixture
def filtering(deploy):
    """Makes a spam filter that routes spam and abstentions."""

    def make(**settings):
        site = deploy(partitions=1, settings={"model.min_confidence": 0.7, **settings})
        site.route(["spam"])
        events = [{"text": TEXTS[label], "label": label} for label in ("spam", "ham") * 10]
        site.cluster.write(site.labels, list(map(json.dumps, events)))
        return site

    return make


def ask(site, *labels):
    """Events that will get these labels."""
    events = [{"id": f"m{number}", "text": TEXTS[label]} for number, label in enumerate(labels)]
    return site.cluster.write(site.events, list(map(json.dumps, events)))


def test_each_prediction_goes_to_one_topic_with_its_event_its_key_and_the_named_headers(filtering):
    site = filtering(**{"output.include": ["text"], "output.headers": ["correlation_id"]})
    copied = [("correlation_id", b"c-1"), ("traceparent", b"00-0af7")]
    values = [json.dumps({"text": text, "phone": "555"}) for text in TEXTS.values()] + ["{not json"]
    headers = [("content-type", b"json"), *copied]
    site.cluster.write(site.events, [{"value": value, "key": "k", "headers": headers} for value in values])

    site.embed()
    site.answered(4)

    for label, text in TEXTS.items():
        [message] = site.cluster.read(site.routes.get(label, site.predictions))
        answer = json.loads(message.value())
        assert (answer["label"], answer["event"]) == (label, {"text": text})
        assert (message.key(), message.headers()) == (b"k", copied)
    assert [message.headers() for message in site.cluster.read(site.dead)] == [copied]


def test_a_prediction_that_is_too_large_for_its_own_topic_becomes_a_dead_letter(filtering):
    site = filtering(**{"output.include": "all"})
    site.cluster.configure(site.routes["spam"], "max.message.bytes", 2000)
    events = [
        {"text": TEXTS[label], "note": "x" * size} for label, size in [("spam", 3000), ("ham", 3000), ("spam", 1)]
    ]
    site.cluster.write(site.events, list(map(json.dumps, events)))

    worker = site.embed()
    site.answered(3)

    [letter] = site.answers(site.dead)
    assert (letter["source"]["offset"], site.routes["spam"] in json.dumps(letter)) == (0, True)
    worker.until(lambda: worker.stats.predictions == {"spam": 1, "ham": 1})


def test_a_worker_killed_between_two_topics_loses_and_doubles_nothing(deploy):
    site = deploy(settings=SETTINGS | {"model.min_confidence": 0.9})
    site.route(list(TROUBLES)[:2])
    Storm(site, workers=1, rate=300).run(["kill at sent", "kill at offsets-sent"])


@pytest.mark.parametrize("last", ["spam", "ham", None])
def test_after_its_offsets_expire_a_group_finds_its_last_answer_in_any_topic(filtering, last):
    site = filtering()
    answered = ask(site, "spam", "ham", None, last)
    run(site)
    site.cluster.forget_group(site.group)
    lose_snapshots(site)
    meanwhile = ask(site, "ham", "spam")

    run(site)

    site.answered(6)
    assert sources(site) == answered + meanwhile


@pytest.mark.parametrize("lost_by", ["expiry", "settings"])
def test_an_answer_in_one_topic_does_not_vouch_for_another_whose_answers_are_lost(filtering, lost_by):
    site = filtering()
    worker = site.embed().serving()
    eventually(lambda: list(site.folder.glob("snapshots/*/offsets.json")))
    shutil.copytree(site.folder / "snapshots", site.folder / "earlier")  # as a crash would leave it
    ask(site, "ham", "spam")
    site.settle()
    worker.stop()
    site.cluster.forget_group(site.group)
    lose_snapshots(site)
    shutil.copytree(site.folder / "earlier", site.folder / "snapshots")
    if lost_by == "expiry":
        site.cluster.expire_all(site.routes["spam"])
    else:
        site.configure({'kafka.routes."spam"': None})

    error = site.embed().failure()

    assert isinstance(error, Gap)
    assert site.routes["spam"] in error.problem


def test_check_finds_the_routed_topics_missing_and_creates_them_as_wide_as_the_input(deploy):
    site = deploy(partitions=3)
    topics = list(site.route(["spam"], create=False).values())

    def failed(create_topics):
        return [each.subject for each in Checks(site.settings, create_topics=create_topics) if each.status == "FAIL"]

    assert failed(create_topics=False) == [f"topic {topic}" for topic in topics]
    assert failed(create_topics=True) == []
    assert [len(site.cluster.partitions(topic)) for topic in topics] == [3, 3]


def test_served_quality_counts_the_answers_of_every_topic(filtering):
    join = Joining(site := filtering())
    ask(site, "spam", "ham", None)
    worker = site.embed()
    site.answered(3)

    join.embed()
    join.send_feedback("spam", "m0", "m1", "m2")

    def given():
        events = site.answers(site.labels)
        return {event["id"]: event["prediction"]["label"] for event in events if "prediction" in event}

    eventually(lambda: given() == {"m0": "spam", "m1": "ham", "m2": None}, what=given)
    worker.until(lambda: worker.worker.engine.model.quality().served.events == 3)


def test_a_reviewers_answer_to_an_abstention_comes_back_as_a_label(filtering):
    site = filtering(**{"output.include": "all"})
    ask(site, None)
    worker = site.embed()
    [queued] = site.answered(1, site.routes[None])

    served = {key: queued[key] for key in ("label", "confidence", "probabilities", "reason")}
    reviewed = queued["event"] | {"id": queued["id"], "label": "spam", "prediction": served}
    site.cluster.write(site.labels, [json.dumps(reviewed)] * 2)
    worker.until(lambda: worker.worker.engine.model.quality().served.events == 1).has_learned(21)
    ask(site, None)

    assert [answer["event"]["text"] for answer in site.answered(1, site.routes["spam"])] == [TEXTS[None]]
