"""Test-then-train quality on any stream: each event is predicted, and only then learned."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import numpy as np

from benchmarks.clock import undisturbed
from benchmarks.peers.online import DRIFTING, LEARNERS, kind_of
from benchmarks.peers.peer import Peer
from benchmarks.plan import LAST_LABEL, QUICK, SCIKIT, STREAMNB, Plan
from benchmarks.report import Table
from benchmarks.scores import Probabilities, Quality, probabilities_of, score
from benchmarks.streams import Stream
from streamnb import Classifier, Prediction

SCIKIT_GROWTH = 0.01  # its calls are too slow to make for each event, unless the stream drifts
METHOD = """\
Each event is predicted, then learned. Cells give accuracy, log loss and calibration error. Peers read the features that
streamnb reads, with one set of settings for each kind of stream. Where a library has two learners, each figure is the
better of the two."""

Run = Callable[[Stream], Probabilities]


def tables(plan: Plan) -> Iterator[Table]:
    table = Table("Against streaming learners", METHOD)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:  # nothing here is timed
        trials = {
            name: {
                contender: [pool.submit(_trial, plan, name, run) for run in _runs(contender, plan.stream(name))]
                for contender in [STREAMNB, *plan.among(*LEARNERS)]
            }
            for name in filter(plan.wants, plan.stream_names)
        }
        for name, contenders in trials.items():
            results = {contender: [trial.result() for trial in tried] for contender, tried in contenders.items()}
            table.add({"Stream": name} | {contender: _cell(contender, each) for contender, each in results.items()})
    yield table


def _cell(contender: str, results: list[Quality]) -> str:
    accuracies, losses, errors = zip(*results, strict=True)
    if contender == LAST_LABEL:  # it gives no probabilities
        return f"{max(accuracies):.1%}"
    return f"{max(accuracies):.1%}, {min(losses):.3f}, {min(errors):.3f}"


def _runs(contender: str, stream: Stream) -> list[Run]:
    if contender == STREAMNB:
        return [_streamnb]
    kind = kind_of(stream)
    growth = SCIKIT_GROWTH if contender == SCIKIT and kind != DRIFTING else 0
    return [partial(predict_then_learn, make, growth) for make in LEARNERS[contender][kind]]


def _trial(plan: Plan, name: str, run: Run) -> Quality:
    whole = plan.stream(name)
    stream = replace(whole, events=whole.events[: len(whole.events) // QUICK if plan.quick else None])
    with undisturbed(), np.errstate(all="ignore"):  # a class that has no example yet has a prior of zero
        return score(np.nan_to_num(run(stream)), stream.events, stream.classes)


def _streamnb(stream: Stream) -> Probabilities:
    classifier = Classifier(stream.fields, **stream.model)

    def predictions() -> Iterator[Prediction]:
        for event in stream.events:
            yield classifier.predict(event, top=0)
            classifier.learn(event)

    return probabilities_of(predictions(), stream.classes)


def predict_then_learn(make: Callable[[Stream], Peer], growth: float, stream: Stream) -> Probabilities:
    """The peer learns whenever the stream has grown by this share, or after each event if that is zero."""
    peer = make(stream)
    answers = [np.zeros((1, len(peer.classes)))]
    peer.teach(stream.events[:1])
    while batch := stream.events[peer.learned : peer.learned + 1 + int(peer.learned * growth)]:
        answers.append(peer.predict_many(batch))
        peer.teach(batch)
    return np.concatenate(answers)
