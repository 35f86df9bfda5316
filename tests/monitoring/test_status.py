import threading
import time
from collections import Counter
from datetime import timedelta

from streamnb.monitoring import model_reports, quality, status
from streamnb.stats import Stats
from tests.monitoring.tickets import answered, new_engine, teach, tickets
from tests.waiting import eventually


def status_of(engine, stats=None):
    return status.Status(stats or Stats(), lambda: engine, timedelta(minutes=5))


def served_quality(answers):
    """Of so many events for each label and answer."""
    events = [{"text": "hi", "label": label, "answer": answer} for label, answer in Counter(answers).elements()]
    engine = teach(new_engine(), answered(events, lambda event: event["answer"]))
    return quality.quality_report(engine.model.quality().served)


def test_throughput_is_the_change_between_samples_and_history_is_bounded(monkeypatch):
    history = status_of(None, stats := Stats())
    for second in range(0, 1000, 2):
        monkeypatch.setattr(status, "monotonic", lambda second=second: second)
        stats.predictions.update({"ham": 30, None: 10})
        stats.learned += 6
        history.sample()
    points = history.report()["history"]
    assert {(point["predicted"], point["abstained"], point["learned"]) for point in points} == {(15, 5, 3)}
    assert points[0]["age"] < 300


def test_classes_are_ranked_by_their_mistakes_and_those_left_out_are_counted(monkeypatch):
    monkeypatch.setattr(quality, "CLASSES_LISTED", 2)
    report = served_quality({("a", "a"): 50, ("b", "a"): 2, ("c", "a"): 1, ("c", "b"): 4, ("c", None): 3})

    assert [(each["label"], each["mistakes"]) for each in report["classes"]] == [("c", 8), ("b", 2)]
    assert report["classes"][0]["taken_for"] == [("b", 4), (None, 3), ("a", 1)]
    assert report["class_count"] == 3


def test_the_lowest_recall_is_of_a_class_with_enough_labels():
    report = served_quality({("ok", "ok"): 200, ("fraud", "ok"): 15, ("fraud", "fraud"): 5, ("typo", "ok"): 1})
    assert (report["lowest_recall"]["label"], report["lowest_recall"]["recall"]) == ("fraud", 0.25)


def test_a_costly_summary_is_reused_but_not_once_the_model_has_outgrown_it(monkeypatch):
    monkeypatch.setattr(model_reports, "SUMMARY_SHARE", 1e-12)
    engine, read = new_engine(), model_reports.SummaryReader()
    behind_it = [read(teach(engine, tickets(count)).model)["learned"] for count in (0, 100, 20, 200)]
    assert behind_it == [0, 100, 100, 320]


def test_a_model_that_is_held_up_leaves_the_page_its_last_figures(monkeypatch):
    engine, released = teach(new_engine(), answered(tickets(40))), threading.Event()
    page = status_of(engine)
    figures, read = eventually(lambda: page.report()["quality"]), engine.model.quality
    monkeypatch.setattr(engine.model, "quality", lambda: released.wait(60) and read())
    teach(engine, answered(tickets(10)))

    assert page.report()["quality"] == figures
    released.set()
    eventually(lambda: page.report()["quality"]["served"]["events"] == 50)


def test_a_stalled_loop_is_shown_long_before_it_is_unhealthy():
    problem = status_of(None, Stats(waiting_for=None, alive_at=time.monotonic() - 20)).report()["problem"]
    assert problem["waiting_for"] is None
    assert 20 <= problem["seconds"] < 300
