"""The estimate of quality, for labelled events that hold no answer."""

import pytest

from streamnb.engine import LEARN, Engine
from streamnb.model.model import Model
from streamnb.settings.load import Settings
from tests.model.made_up import TEXT, accuracy, messages, trained
from tests.wire.making import make_records


def new_engine(model=None):
    settings = Settings(fields=TEXT)
    return Engine(settings, model or Model(settings.fields, settings.model))


def learn(engine, events, size):
    for start in range(0, len(events), size):
        assert len(engine.process(make_records(events[start : start + size]), LEARN).predictions) == 0
    return engine.model.quality().estimated


@pytest.mark.parametrize("size", [200, 20_000])
def test_the_estimate_does_not_flatter_the_model_and_is_there_after_a_backlog(size):
    events = messages(20_000, own=0.05)
    estimate = learn(new_engine(), events, size)
    assert 1000 <= estimate.events < 5000
    assert estimate.accuracy == pytest.approx(accuracy(trained(TEXT, events), messages(3000, 2, 1, 0.05)), abs=0.04)


def test_a_restart_keeps_the_estimate():
    engine = new_engine()
    estimate = learn(engine, messages(500), 50)
    assert (estimate.events > 490, Model.restore(engine.model.state()).quality().estimated) == (True, estimate)


def test_repeats_and_corrections_are_left_out():
    engine, events = new_engine(), messages(500)
    before = learn(engine, events, 20)
    corrections = [{**event, "label": "c0", "previous_label": event["label"]} for event in events[:100]]
    anonymous = [{**event, "id": None} for event in corrections]
    assert learn(engine, events + corrections + anonymous, 20) == before


def plain(number, is_foreseeable):
    """A label that the text gives away, or one that it never could."""
    label = "ab"[hash((number, 7)) >> 8 & 1]
    return {"id": number, "text": label if is_foreseeable else "nothing", "label": label}


def test_large_batches_count_for_as_much_as_their_events():
    engine, numbers = new_engine(), iter(range(1, 10**6))
    learn(engine, [plain(next(numbers), True) for _ in range(30_000)], 3000)
    for _ in range(40):
        learn(engine, [plain(next(numbers), True) for _ in range(960)], 960)
        estimate = learn(engine, [plain(next(numbers), False) for _ in range(40)], 20)
    assert estimate.accuracy == pytest.approx(0.96 + 0.04 / 2, abs=0.01)


@pytest.mark.parametrize("period", [2, 5, 32, 100])
def test_no_cycle_in_the_events_biases_the_sample(period):
    events = [plain(number, number % period > 0) for number in range(1, 32_001)]
    assert learn(new_engine(), events, 3200).accuracy == pytest.approx(1 - 0.5 / period, abs=0.05 / period**0.5)
