"""How good the answers are, judged on labelled events that were scored before they were learned."""

import threading
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays import Ints, Structs
from streamnb.features.sources import DictEvents
from streamnb.model.batch import NO_CLASS, Batch, Outcome
from streamnb.values import fold

RECENT = 2000  # events behind the live figures
POINT_EVERY, POINTS = 100, 200  # of the learning curve
FLOOR = 1e-6  # the least probability that log loss counts
BINS = 100
THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
UNSEEN = "(new label)"
PROBES = 32  # labelled events of a batch that are scored for live quality
BUSY, PROBE_EVERY = 256, 8192  # large batches mean a backlog, and then only one in several is sampled

SCORED = np.dtype(
    [("actual", np.int64), ("winner", np.int64), ("confidence", np.float64), ("actual_probability", np.float64)]
)


class ClassQuality(NamedTuple):
    precision: float | None
    recall: float | None
    support: int


class Coverage(NamedTuple):
    threshold: float
    coverage: float  # the share of events answered with at least this confidence
    accuracy: float | None  # among those


class Bin(NamedTuple):
    confidence: float
    accuracy: float
    events: int


class Point(NamedTuple):
    learned: int
    accuracy: float


@dataclass(frozen=True)
class Quality:
    """An abstention counts as a miss in accuracy and recall."""

    events: int
    accuracy: float | None
    log_loss: float | None
    confusion: dict[str, dict[str | None, int]]  # actual, then predicted
    classes: dict[str, ClassQuality]
    coverage: list[Coverage]
    calibration: list[Bin]
    curve: list[Point]


class ProbeSampler:
    """Chooses the few labelled events that a worker scores before it learns their batch."""

    def __init__(self) -> None:
        self._unprobed = PROBE_EVERY

    def sample(self, events: list[Any], labels: list[Any]) -> Batch | None:
        self._unprobed += len(events)
        if len(events) > BUSY and self._unprobed < PROBE_EVERY:
            return None
        self._unprobed = 0
        labelled = [at for at, label in enumerate(labels) if label is not None]
        chosen = labelled[:: len(labelled) // PROBES + 1]
        return Batch(DictEvents(events[at] for at in chosen), [labels[at] for at in chosen]) if chosen else None


class _Tally:
    def __init__(self) -> None:
        self.pairs = Counter[tuple[int, int]]()  # by actual class and winner
        self.answers, self.hits, self.confidences = (np.zeros(BINS) for _ in range(3))  # summed, by confidence
        self.loss = 0.0

    def add(self, scored: Structs) -> None:
        self.pairs.update(zip(scored["actual"].tolist(), scored["winner"].tolist(), strict=True))
        self.loss -= np.log(np.maximum(scored["actual_probability"], FLOOR)).sum()
        answered = scored[scored["winner"] != NO_CLASS]
        bins = np.minimum(answered["confidence"] * BINS, BINS - 1).astype(np.int64)
        self.answers += np.bincount(bins, minlength=BINS)
        self.hits += np.bincount(bins, answered["winner"] == answered["actual"], BINS)
        self.confidences += np.bincount(bins, answered["confidence"], BINS)


class QualityMonitor:
    """One thread may add to it while another reports. It numbers the classes itself, since a model reuses numbers."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent = np.empty(0, SCORED)
        self._all: _Tally | None = None
        self._curve = deque[Point](maxlen=POINTS)
        self._since_point = 0
        self._names: list[str] = []
        self._numbers: dict[str, int] = {}  # by folded name
        self._last_labels: list[str] | None = None
        self._last_numbers = np.empty(0, np.int64)

    def add(self, outcome: Outcome, *, keep_all: bool) -> None:
        """Note an outcome's labelled events. Unless all are kept, only the recent ones are reported."""
        with self._lock:
            numbers, predictions = self._numbers_of(outcome.labels), outcome.predictions
            scored = np.empty(len(predictions), SCORED)
            scored["actual"], scored["winner"] = numbers[predictions["actual"]], numbers[predictions["winner"]]
            for name in ("confidence", "actual_probability"):
                scored[name] = predictions[name]
            if keep_all:
                self._all = self._all or _Tally()
                self._all.add(scored := scored[scored["actual"] != NO_CLASS])
            self._recent = np.concatenate([self._recent.view(np.int64), scored.view(np.int64)]).view(SCORED)[-RECENT:]
            self._since_point += len(scored)
            if self._since_point >= POINT_EVERY:
                latest = self._recent[-5 * POINT_EVERY :]
                hits = (latest["winner"] == latest["actual"]) & (latest["winner"] != NO_CLASS)
                self._curve.append(Point(int(predictions["learned"][-1]), float(hits.mean())))
                self._since_point = 0

    def report(self) -> Quality:
        with self._lock:
            if not (totals := self._all):
                totals = _Tally()
                totals.add(self._recent)
            return _report(totals, self._names, list(self._curve))

    def _numbers_of(self, labels: list[str]) -> Ints:
        """The own number of each of a model's classes, and last of NO_CLASS."""
        if labels is not self._last_labels:
            numbers = [self._numbers.setdefault(fold(label), len(self._numbers)) for label in labels]
            for number, label in zip(numbers, labels, strict=True):
                self._names[number : number + 1] = [label]
            self._last_labels, self._last_numbers = labels, np.array([*numbers, NO_CLASS])
        return self._last_numbers


def _report(totals: _Tally, names: list[str], curve: list[Point]) -> Quality:
    events, confusion, chosen = totals.pairs.total(), dict[str, dict[str | None, int]](), Counter[str | None]()
    for (actual, winner), count in totals.pairs.most_common():
        predicted = None if winner == NO_CLASS else names[winner]
        confusion.setdefault(UNSEEN if actual == NO_CLASS else names[actual], {})[predicted] = count
        chosen[predicted] += count
    classes = {}
    for name, row in confusion.items():
        hits, support = row.get(name, 0), sum(row.values())
        classes[name] = ClassQuality(_ratio(hits, chosen[name]), _ratio(hits, support), support)
    coverage = []
    for threshold in THRESHOLDS if events else ():
        answers, right = (sums[round(threshold * BINS) :].sum() for sums in (totals.answers, totals.hits))
        coverage.append(Coverage(threshold, float(answers / events), _ratio(right, answers)))
    tenths = (sums.reshape(10, -1).sum(1).tolist() for sums in (totals.answers, totals.hits, totals.confidences))
    return Quality(
        events=events,
        accuracy=_ratio(totals.hits.sum(), events),
        log_loss=_ratio(totals.loss, events),
        confusion=confusion,
        classes=classes,
        coverage=coverage,
        calibration=[Bin(sure / n, right / n, int(n)) for n, right, sure in zip(*tenths, strict=True) if n],
        curve=curve,
    )


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
