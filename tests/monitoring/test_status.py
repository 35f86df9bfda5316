import json
import re
import time
from collections import Counter
from datetime import timedelta
from html.parser import HTMLParser

import pytest

from streamnb.model.reports.quality import UNSEEN
from streamnb.monitoring import status
from streamnb.monitoring.server import serving
from streamnb.stats import RecentDeadLetter, Stats
from tests.monitoring.tickets import new_engine, teach, tickets
from tests.monitoring.visitors import ANY_PORT, chromium, get
from tests.waiting import eventually

MARKUP = "<img src=x onerror=alert(1)>"


class Page(HTMLParser):
    """The page as Chromium has drawn it: the text and the tags inside each element that has an id."""

    def __init__(self, url):
        super().__init__()
        self.text, self.tags, self._open = {}, Counter(), []
        self.feed(chromium(url, "--dump-dom"))

    def handle_starttag(self, tag, attributes):
        self.tags.update([tag, *((id, tag) for id in self._open)])
        if tag not in ("meta", "link"):
            self._open.append(dict(attributes).get("id"))

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        for id in self._open:
            self.text.setdefault(id, []).append(data)


@pytest.fixture(autouse=True)
def quick_samples(monkeypatch):
    monkeypatch.setattr(status, "SAMPLE_EVERY", 0)


def report(engine):
    return status.Status(Stats(), lambda: engine, timedelta(minutes=5)).report()


def test_the_page_draws_every_card_and_writes_users_words_as_text():
    events = [
        {**event, "label": MARKUP, "channel": MARKUP} if event["label"] == "login" else event for event in tickets(600)
    ]
    engine = teach(new_engine(), events)
    stats = Stats(waiting_for=None, predictions=Counter(billing=1234), dead_letters=Counter(malformed=1))
    stats.recent_dead_letters.append(RecentDeadLetter(time.time(), "malformed", MARKUP, "tickets:0:7"))
    stats.snapshot_error = MARKUP
    with serving(ANY_PORT, stats, lambda: engine) as url:
        eventually(lambda: json.loads(get(f"{url}/status.json")[1])["history"])
        page = Page(url)

    assert page.text["state"] == ["Serving"]
    assert {"1,234", "600"} <= set(page.text["figures"])
    assert [page.tags[chart, "polyline"] for chart in ("throughput", "lag", "curve", "calibration")] == [2, 2, 1, 1]
    assert page.tags["confusion", "tr"] == 5
    assert "invoice" in page.text["telling"]
    assert {"text", "channel", "amount"} <= set(page.text["fields"])
    assert all(MARKUP in page.text[card] for card in ("confusion", "telling", "dead-letters", "warning"))
    assert page.tags["img"] == 0


@pytest.mark.parametrize("make_engine", [new_engine, lambda: None], ids=["untrained", "no model"])
def test_the_page_of_a_process_that_has_just_started_says_what_it_waits_for(make_engine):
    engine = make_engine()
    with serving(ANY_PORT, Stats(waiting_for="Kafka"), lambda: engine) as url:
        page = Page(url)
    assert page.text["state"] == ["Waiting for Kafka"]
    assert page.text["dead-letters"] == ["None."]
    assert page.text.get("telling") == (engine and ["Nothing has been learned yet."])
    assert not re.search("NaN|undefined|null", " ".join(page.text["figures"]))


def test_throughput_is_the_change_between_samples_and_history_is_bounded(monkeypatch):
    stats = Stats()
    history = status.Status(stats, lambda: None, timedelta(minutes=5))
    for second in range(0, 1000, 2):
        monkeypatch.setattr(status, "monotonic", lambda second=second: second)
        stats.predictions.update({"ham": 30, None: 10})
        stats.learned += 6
        history.sample()
    points = history.report()["history"]
    assert {(point["predicted"], point["learned"]) for point in points} == {(20, 3)}
    assert points[0]["age"] < 300


def test_with_many_classes_the_commonest_are_shown_and_no_prediction_of_theirs_is_lost():
    events = [{**event, "label": f"{event['label']}-{number % 7}"} for number, event in enumerate(tickets(600))]
    engine = teach(new_engine(), events)
    shown = report(engine)
    confusion, quality = shown["quality"]["confusion"], engine.quality.report()
    assert (shown["model"]["classes"], len(shown["model"]["telling"])) == (28, 8)
    assert (
        list(map(sum, confusion["rows"]))
        == sorted((each.support for label, each in quality.classes.items() if label != UNSEEN), reverse=True)[:8]
    )
