"""The Python API beside River and scikit-learn, from dictionaries to probabilities."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import orjson

from benchmarks.clock import cost_of_each
from benchmarks.peers.peer import fastest
from benchmarks.plan import RIVER, SCIKIT, STREAMNB, Plan
from benchmarks.report import Table, costs_against
from benchmarks.streams import Stream, labels
from streamnb import Classifier

EVENTS = 200_000
STREAMS = ("sms", "banking77", "adult")
METHOD = """\
Microseconds of CPU for each event, after learning the first 72% of the stream. Tokenising counts for all. The `_many`
calls get up to 20,000 events at a time and end with arrays; `predict` ends with a dictionary of probabilities."""

# streamnb's Classifier and the peers answer to the same names.
CALLS: dict[str, Callable[[Any, Any], object]] = {
    "predict": lambda model, events: [model.predict(event) for event in events],
    "predict_many": lambda model, events: model.predict_many(events),
    "learn": lambda model, events: list(map(model.learn, events, labels(events))),
    "learn_many": lambda model, events: model.learn_many(events, labels(events)),
}
MANY = {RIVER: 20, SCIKIT: 3}
TARGETS = {"predict": {RIVER: 5}, "predict_many": MANY, "learn": {RIVER: 1}, "learn_many": MANY}


def tables(plan: Plan) -> Iterator[Table]:
    table = Table("`Classifier`", METHOD)
    for call, name in product(CALLS, STREAMS):
        if plan.wants(row := f"{call}, {name}"):
            stream, contenders = plan.stream(name), [STREAMNB, *plan.among(*TARGETS[call])]
            events = traffic(stream, plan.size(EVENTS), call)
            costs = {contender: cost(contender, call, stream, events, plan.patience / 4) for contender in contenders}
            table.add({"Call": row} | costs_against(costs, TARGETS[call]))
    yield table


def traffic(stream: Stream, count: int, call: str) -> list[Any]:
    """Decoded afresh, so that no event's strings are another's."""
    return list(map(orjson.loads, stream.traffic(count, label_every=int(call.startswith("learn")))))


def cost(contender: str, call: str, stream: Stream, events: list[Any], patience: float) -> float:
    model = trained(stream) if contender == STREAMNB else fastest(contender, stream)
    return cost_of_each(lambda batch: CALLS[call](model, batch), events, patience)


def trained(stream: Stream) -> Classifier:
    classifier = Classifier(stream.fields, **stream.model)
    classifier.learn_many(stream.history)
    classifier.predict(stream.held_back[0])  # which fits the weights
    return classifier
