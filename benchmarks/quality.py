"""Test-then-train quality on any stream: each event is predicted, and only then learned."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from river import forest, tree

from benchmarks.clock import undisturbed
from benchmarks.peers import river, scikit, vowpal
from benchmarks.peers.peer import Peer
from benchmarks.plan import QUICK, RIVER, SCIKIT, STREAMNB, VOWPAL, Plan
from benchmarks.report import Table
from benchmarks.streams import Stream
from streamnb import Classifier

FLOOR = 1e-6
BINS = 15
METHOD = """\
Each event is predicted, then learned. Log loss floors probabilities at 1e-6; calibration error is that of the likeliest
class, over 15 bins. streamnb has the stream's own settings. A peer is told the classes, and each of its figures is the
best of all the settings tried, which are listed. scikit-learn learns whenever the stream has grown by 1%."""

Probabilities = NDArray[np.float64]  # a row for each event, a column for each of the stream's classes


class Quality(NamedTuple):
    accuracy: float
    log_loss: float
    calibration_error: float


def tables(plan: Plan) -> Iterator[Table]:
    table = Table("Quality", METHOD)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:  # nothing here is timed
        trials = {
            (name, contender): {
                setting: pool.submit(_trial, plan, name, contender, setting)
                for setting in _settings(contender, plan.stream(name))
            }
            for name in filter(plan.wants, plan.stream_names)
            for contender in [STREAMNB, *plan.among(RIVER, SCIKIT, VOWPAL)]
        }
        for (name, contender), tried in trials.items():
            accuracies, losses, errors = zip(*(trial.result() for trial in tried.values()), strict=True)
            table.add(
                {"Stream": name, "Contender": contender, "Accuracy": f"{max(accuracies):.2%}"}
                | {"Log loss": f"{min(losses):.3f}", "Calibration error": f"{min(errors):.3f}"}
                | {"Settings": "; ".join(tried)}
            )
    yield table


def score(probabilities: Probabilities, actual: NDArray[np.int64]) -> Quality:
    """A row of zeros is an abstention, and counts as a miss."""
    confidence = probabilities.max(axis=1)
    right = (probabilities.argmax(axis=1) == actual) & (confidence > 0)
    loss = -np.log(np.maximum(probabilities[np.arange(len(actual)), actual], FLOOR))
    gaps = np.bincount(np.minimum(confidence * BINS, BINS - 1).astype(int), confidence - right)
    return Quality(float(right.mean()), float(loss.mean()), float(np.abs(gaps).sum() / len(actual)))


def _settings(contender: str, stream: Stream) -> dict[str, Callable[[Stream], Probabilities]]:
    text = "text" in stream.fields.values()
    if contender == STREAMNB:
        return {"its own": _streamnb}
    peers: dict[str, Callable[[Stream], Peer]]
    if contender == VOWPAL:
        peers = {
            f"`{o}`": partial(vowpal.Logistic, options=o, pairs=True) for o in ("-l 0.5", "-l 2", "-l 8", "--coin")
        }
    elif contender == SCIKIT and text:
        peers = {
            "MultinomialNB": partial(scikit.Text, alpha=0.1),
            "with word pairs": partial(scikit.Text, alpha=0.1, pairs=True),
        }
    elif contender == SCIKIT:
        peers = {"CategoricalNB with GaussianNB": scikit.Columns}
    elif text:
        peers = {
            "MultinomialNB": partial(river.OneByOne, build=river.multinomial),
            "with word pairs": partial(river.OneByOne, build=river.multinomial, pairs=True),
        }
    else:
        models = {
            "Naive Bayes": river.mixed_naive_bayes,
            "Hoeffding tree": lambda names: tree.HoeffdingTreeClassifier(nominal_attributes=names),
            "adaptive random forest": lambda names: forest.ARFClassifier(nominal_attributes=names, seed=1),
        }
        peers = {name: partial(river.OneByOne, build=build) for name, build in models.items()}
    return {name: partial(_peer, make, 0.01 if contender == SCIKIT else 0) for name, make in peers.items()}


def _trial(plan: Plan, name: str, contender: str, setting: str) -> Quality:
    whole = plan.stream(name)
    stream = Stream(whole.fields, whole.events[: len(whole.events) // QUICK if plan.quick else None], whole.model)
    numbers = {label: number for number, label in enumerate(stream.classes)}
    with undisturbed(), np.errstate(all="ignore"):  # a Gaussian that has seen one event has no spread
        probabilities = np.nan_to_num(_settings(contender, stream)[setting](stream))
    return score(probabilities, np.array([numbers[event["label"]] for event in stream.events]))


def _streamnb(stream: Stream) -> Probabilities:
    classifier, classes, rows = Classifier(stream.fields, **stream.model), stream.classes, []
    for event in stream.events:
        probabilities = classifier.predict(event, top=0).probabilities
        rows.append([probabilities.get(label, 0) for label in classes])
        classifier.learn(event)
    return np.array(rows)


def _peer(make: Callable[[Stream], Peer], growth: float, stream: Stream) -> Probabilities:
    peer = make(stream)
    answers = [np.zeros((1, len(peer.classes)))]
    peer.teach(stream.events[:1])
    while batch := stream.events[peer.learned : peer.learned + 1 + int(peer.learned * growth)]:
        answers.append(peer.predict_many(batch))
        peer.teach(batch)
    return np.concatenate(answers)
