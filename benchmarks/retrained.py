"""streamnb beside models that are retrained on the same history: their quality, and what fits and answers cost."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from benchmarks.clock import cost_of_each, undisturbed
from benchmarks.peers.batch import Boosted, Linear
from benchmarks.plan import LIGHTGBM, LINEAR, STREAMNB, Plan
from benchmarks.report import NOT_RUN, Table, costs_against
from benchmarks.scores import Quality, probabilities_of, score
from benchmarks.streams import Event, Stream, labels
from streamnb import Classifier

FEW_EVENTS, FEW_PER_CLASS = 500, 20  # a short history has the larger of these
FEWEST_OF_A_CLASS = 10
TIMED_STREAM = "letter"
METHOD = """\
Each model learns the start of a stream, then predicts up to 3,000 events from its last quarter and learns no more.
Cells give log loss and accuracy. The ratio is streamnb's log loss over the lower of the other two, so it loses where
that is above 1. LightGBM is given tables only. No model has a half-life."""
FITS = "Seconds of CPU to learn so many events and predict one, with any cross-validation or early stopping."
COSTS = f"""\
Microseconds of CPU for each event of {TIMED_STREAM}, on one thread, after the fit above. streamnb starts from
dictionaries; LightGBM's `Booster.predict` is handed a ready array."""


class Trial(NamedTuple):
    model: Any
    quality: Quality
    seconds: float


def tables(plan: Plan) -> Iterator[Table]:
    quality, fits = Table("Against a retrained model", METHOD), Table("The time of a fit", FITS)
    costs = Table("A prediction beside LightGBM's", COSTS)
    for name in filter(plan.wants, plan.stream_names):
        stream = plan.stream(name)
        peers = plan.among(LINEAR) if stream.fields_of("text") else plan.among(LINEAR, LIGHTGBM)
        for learned in _sizes(plan, stream):
            trials = {contender: _trial(contender, stream, learned) for contender in [STREAMNB, *peers]}
            row = {"Stream": name, "Learned": f"{learned:,}"}
            quality.add(row | _compared({contender: trial.quality for contender, trial in trials.items()}))
        fits.add(row | {contender: f"{trial.seconds:.2f}" for contender, trial in trials.items()})
        if name == TIMED_STREAM and LIGHTGBM in trials:
            for call, cost in _costs(trials[STREAMNB].model, trials[LIGHTGBM].model, stream.asked, plan.patience / 2):
                costs.add({"Call": call} | costs_against(cost, {LIGHTGBM: 1}))
    yield from (quality, fits, costs)


def _sizes(plan: Plan, stream: Stream) -> list[int]:
    """A short history and the longest. A short one that lacks examples of a second class is left out."""
    few, most = max(FEW_EVENTS, FEW_PER_CLASS * len(stream.classes)), stream.last_quarter_start
    if few >= most or not _has_two_classes(stream.events[:few]):
        return [most]
    return [few] if plan.quick else [few, most]


def _has_two_classes(events: list[Event]) -> bool:
    return sum(count >= FEWEST_OF_A_CLASS for count in Counter(labels(events)).values()) > 1


def _trial(contender: str, stream: Stream, learned: int) -> Trial:
    if contender == STREAMNB:
        _streamnb(stream, stream.events[:FEW_EVENTS]).predict_many(stream.asked[:1])  # loads the kernels
    with undisturbed():
        began = time.process_time()
        model = MODELS[contender](stream, stream.events[:learned])
        model.predict_many(stream.asked[:1])  # streamnb fits when it is first asked
        seconds = time.process_time() - began
        if contender == STREAMNB:
            probabilities = probabilities_of(model.predict_many(stream.asked, top=0), stream.classes)
        else:
            probabilities = model.predict_many(stream.asked)
    return Trial(model, score(probabilities, stream.asked, stream.classes), seconds)


def _streamnb(stream: Stream, history: list[Event]) -> Classifier:
    classifier = Classifier(stream.fields)  # without the stream's half-life, since the others weigh all history alike
    classifier.learn_many(history)
    return classifier


MODELS: dict[str, Callable[[Stream, list[Event]], Any]] = {STREAMNB: _streamnb, LINEAR: Linear, LIGHTGBM: Boosted}


def _compared(qualities: dict[str, Quality]) -> dict[str, str]:
    cells = dict.fromkeys(MODELS, NOT_RUN)
    cells |= {contender: f"{each.log_loss:.4f}, {each.accuracy:.1%}" for contender, each in qualities.items()}
    if losses := [each.log_loss for contender, each in qualities.items() if contender != STREAMNB]:
        ratio = round(qualities[STREAMNB].log_loss / min(losses), 2)
        cells["Ratio"] = f"**{ratio:.2f}**" if ratio > 1 else f"{ratio:.2f}"
    return cells


def _costs(ours: Classifier, theirs: Boosted, events: list[Event], patience: float) -> Iterator[tuple[str, dict]]:
    rows, predict = theirs.matrix(events), partial(theirs.booster.predict, num_threads=1)
    many = {
        STREAMNB: cost_of_each(ours.predict_many, events, patience),
        LIGHTGBM: cost_of_each(predict, rows, patience),
    }
    one = {
        STREAMNB: cost_of_each(lambda batch: list(map(ours.predict, batch)), events, patience),
        LIGHTGBM: cost_of_each(lambda batch: list(map(predict, batch)), rows[:, None], patience),
    }
    yield from {"In a batch": many, "One at a time": one}.items()
