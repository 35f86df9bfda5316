"""The status pages of a real worker and a real join, started from one settings file, in headless Chromium."""

import json
import re
import signal
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect

from tests.broker.deployment import BAD, Deployment, Process, spread
from tests.monitoring.visitors import chromium, figure, scrape, status_page
from tests.ports import two_free_ports_in_a_row

PHONE = 390
HEBREW = "החזר כספי"
CLASSES = [f"card_payment_wrong_exchange_rate_or_fee_charged_twice_{number:02}" for number in range(76)] + [HEBREW]
REVERSING = f"\u202e{HEBREW} 12"  # opens with a right-to-left override, and never closes it

# How many Latin letters in an element are drawn to the left of the one before them on the same line.
COUNT_REVERSED_LETTERS = """element => {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), boxes = [], range = new Range();
  while (walker.nextNode()) {
    for (const { index } of walker.currentNode.data.matchAll(/[A-Za-z]/g)) {
      range.setStart(walker.currentNode, index);
      range.setEnd(walker.currentNode, index + 1);
      boxes.push(range.getBoundingClientRect());
    }
  }
  return boxes.filter((box, at) => at && box.top === boxes[at - 1].top && box.left < boxes[at - 1].left).length;
}"""


class WorkerAndJoin:
    def __init__(self, deployment, order):
        self.deployment, self.cluster, ports = deployment, deployment.cluster, two_free_ports_in_a_row()
        self.feedback = self.cluster.create(f"{deployment.group}.feedback", 3)
        join = {"feedback": [self.feedback], "output": deployment.labels, "partitions": 2}
        deployment.configure({f"join.{name}": value for name, value in join.items()})
        deployment.configure({"monitoring.listen": f"127.0.0.1:{ports[0]}"})
        self.processes = {}
        for command in order:
            deployment.workers.append(Process(deployment, [command]))
            self.processes[command] = deployment.workers[-1].serving()
        self.urls = {command: f"http://127.0.0.1:{port}" for command, port in zip(order, ports, strict=False)}

    def write(self, topic, events):
        self.cluster.write(topic, spread([json.dumps(event).encode() for event in events], 2))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def busy(cluster, tmp_path_factory):
    """Each class has 10 served answers. The last three classes have 3, 6 and 9 of theirs taken for the first."""
    with closing(Deployment(cluster, tmp_path_factory.mktemp("busy"))) as deployment:
        mistakes = dict(zip(CLASSES[-3:], (3, 6, 9), strict=True))
        events = [
            {"text": f"about word{number}", "label": label}
            | {"prediction": {"label": CLASSES[0] if each < mistakes.get(label, 0) else label, "confidence": 0.9}}
            for number, label in enumerate(CLASSES)
            for each in range(10)
        ]
        both = WorkerAndJoin(deployment, ["run", "join"])
        both.write(deployment.labels, events)
        cluster.write(deployment.events, [json.dumps({"order_total": REVERSING}).encode(), *[BAD] * 100])
        yield both


@contextmanager
def frozen(process):
    process.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.process.send_signal(signal.SIGCONT)


def test_empty_pages_name_the_next_step_and_fill_as_events_and_labels_come(browser, deploy):
    both = WorkerAndJoin(deployment := deploy(), ["join", "run"])
    with status_page(browser, both.urls["run"]) as worker, status_page(browser, both.urls["join"]) as join:
        expect(worker.locator("#state")).to_have_text("Untrained")
        expect(worker.locator("#about")).to_contain_text(f"Worker of group {deployment.group}")
        expect(worker.locator("#notices")).to_contain_text(f"at least two classes to {deployment.labels}")
        expect(join.locator("#about")).to_contain_text(f"Join of group {deployment.group}")
        expect(join.locator("#notices")).to_contain_text(f"{deployment.events} and their labels to {both.feedback}")

        both.write(deployment.events, [{"id": id, "text": ["parcel", "invoice"][id % 2]} for id in range(1000)])
        expect(figure(worker, "Abstentions")).to_have_text("1,000")
        expect(figure(worker, "Predictions")).to_have_text("0")

        labels = [{"id": id, "label": ["delivery", "billing"][id % 2]} for id in [*range(300), 5000, 5001]]
        both.write(both.feedback, labels)
        for name, count in {"Matched": "300", "Events waiting": "700", "Labels waiting": "2", "Unmatched": "0"}.items():
            expect(figure(join, name)).to_have_text(count)
        assert scrape(both.urls["join"])["streamnb_join_waiting_events"] == 700
        expect(figure(worker, "Learned")).to_have_text("300")
        expect(worker.locator("#telling")).to_contain_text("invoice", timeout=20_000)
        expect(worker.locator("#state")).to_have_text("Serving")


def test_a_join_that_cannot_read_the_predictions_says_so(browser, deploy):
    both = WorkerAndJoin(deployment := deploy(), ["join"])
    with status_page(browser, both.urls["join"]) as page:
        expect(page.locator("#notices")).not_to_contain_text("Served quality")
        both.cluster.delete(deployment.predictions)
        topic = deployment.predictions
        cause = f'Served quality is not measured. The join cannot read {topic}. "{topic}" does not exist.'
        expect(page.locator("#notices")).to_contain_text(cause)


def test_many_classes_are_ranked_by_their_mistakes_and_the_rest_are_a_click_away(browser, busy):
    with status_page(browser, busy.urls["run"]) as page:
        expect(figure(page, "Served accuracy")).to_have_text(f"{1 - 18 / 770:.1%}")
        rows = page.locator("#classes tbody tr")
        expect(page.locator("#classes-left-out")).to_contain_text("Showing 10 of 77 classes.")
        assert rows.locator("td:first-child").all_inner_texts()[:3] == CLASSES[:-4:-1]
        assert rows.first.locator("td").all_inner_texts()[1:] == ["10", "100%", "10%", "9", f"{CLASSES[0]} ×9"]

        page.locator("#classes-left-out button").click()
        expect(rows).to_have_count(77)
        expect(page.locator("#telling-left-out")).to_contain_text("Showing 8 of 77 classes.")


@pytest.mark.parametrize("command", ["run", "join"])
def test_nothing_is_cut_off_at_phone_width(browser, busy, command):
    with status_page(browser, busy.urls[command], PHONE) as page:
        expect(page.locator("#throughput svg")).to_be_visible()
        if command == "run":
            expect(page.locator("#classes tbody tr")).to_have_count(10)
            expect(page.locator("#telling tr")).to_have_count(8)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE
        overflowing = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText)"
        assert page.locator("section, td, dd, p").evaluate_all(overflowing) == []


def test_on_a_phone_each_cause_of_dead_letters_can_be_read_left_to_right(browser, busy):
    with status_page(browser, busy.urls["run"], PHONE) as page:
        expect(page.locator("#dead-letters h3")).to_have_text(["malformed 100 events", "wrong_type 1 event"])
        expect(page.locator("#notices")).to_contain_text("dead letters. The commonest cause is malformed.")
        rare = page.locator("#dead-letters article").last
        expect(rare).to_contain_text(f'"\\u202e{HEBREW} 12", which is not a finite number')
        assert page.evaluate("document.querySelector('#dead-letters .problem span').offsetWidth") > PHONE / 2
        assert page.evaluate(f"({COUNT_REVERSED_LETTERS})(document.getElementById('dead-letters'))") == 0


def test_a_selection_outlasts_refreshes_and_its_card_then_catches_up(browser, busy):
    with status_page(browser, busy.urls["run"], PHONE) as page:
        expect(page.locator("#dead-letters article")).to_have_count(2)
        page.evaluate("getSelection().selectAllChildren(document.querySelector('#dead-letters .problem'))")
        selected, card = page.evaluate("getSelection().toString()"), page.locator("#dead-letters").text_content()
        for _ in range(2):
            expect(page.locator("#about")).not_to_have_text(page.locator("#about").text_content())
        assert "not JSON" in selected
        assert page.evaluate("getSelection().toString()") == selected

        page.evaluate("getSelection().removeAllRanges()")
        expect(page.locator("#dead-letters")).not_to_have_text(card)


def test_frozen_processes_are_shown_as_such_until_they_go_on(browser, busy):
    with status_page(browser, busy.urls["run"]) as worker, status_page(browser, busy.urls["join"]) as join:
        with frozen(busy.processes["run"]), frozen(busy.processes["join"]):
            for page in (worker, join):
                expect(page.locator("#state")).to_have_text(re.compile(r"Not answering for [1-9]\d* s"))
                expect(page.locator("#notices")).to_contain_text("it may be frozen")
        expect(worker.locator("#state")).to_have_text("Serving")
        expect(join.locator("#state")).to_have_text("Matching")
