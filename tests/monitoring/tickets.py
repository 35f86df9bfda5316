"""A made-up stream of support tickets, with overlapping words and some wrong labels, and a model that learns it."""

import random

from streamnb.engine import LEARN, Engine
from streamnb.model.model import Model
from streamnb.settings.load import Settings
from tests.wire.making import make_records

SETTINGS = Settings(fields={"text": "text", "channel": "category", "amount": "number"})
COMMON = "hello please my the order account today again help with is not can you thanks still since week".split()  # noqa: SIM905
WORDS = {
    "billing": "invoice charged twice card refund receipt vat payment price subscription overdue discount",
    "delivery": "parcel courier late tracking address missing arrived customs driver depot shipped doorstep",
    "login": "password reset locked code email expired sign authenticator username verify session blocked",
    "returns": "return broken exchange size damaged label faulty warranty wrong colour unopened replacement",
}


def tickets(count, seed=0):
    chance = random.Random(seed)
    everything = " ".join(WORDS.values()).split()
    for label in chance.choices(list(WORDS), [4, 3, 2, 1.5], k=count):
        words = chance.choices(WORDS[label].split(), [1 / rank for rank in range(1, 13)], k=chance.randint(1, 3))
        words += chance.choices(COMMON, k=5) + chance.choices(everything, k=chance.randint(0, 2))
        chance.shuffle(words)
        yield {
            "text": " ".join(words),
            "channel": chance.choices(["email", "chat", "phone"], [3, 6 if label == "login" else 2, 1])[0],
            "amount": round(chance.lognormvariate(4.2 if label == "billing" else 3.4, 0.8), 2),
            "label": label if chance.random() > 0.02 else chance.choice(list(WORDS)),
        }


def answered(events, answer=lambda event: event["label"], confidence=0.9):
    """The events, each with the prediction that it was given."""
    return [{**event, "prediction": {"label": answer(event), "confidence": confidence}} for event in events]


def new_engine():
    return Engine(SETTINGS, Model(SETTINGS.fields, SETTINGS.model))


def teach(engine, events):
    """In small batches, as a worker meets them, so that every event is scored before it is learned."""
    events = list(events)
    for start in range(0, len(events), 20):
        engine.process(make_records(events[start : start + 20]), LEARN)
    return engine
