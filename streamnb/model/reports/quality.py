"""How good the answers are, judged on labelled events that were scored before they were learned."""

from collections import Counter, deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamnb.model.batch import ACTUAL, CHANCE_OF_ACTUAL, CONFIDENCE, LEARNED, Outcome

RECENT = 2000  # events behind the live figures
POINT_EVERY, POINTS = 100, 200  # of the learning curve
FLOOR = 1e-6  # the least probability that log loss counts
BINS = 100
THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
UNSEEN = "(new label)"

MARK = np.dtype([("actual", np.int64), ("winner", np.int64), ("confidence", np.float64), ("chance", np.float64)])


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


class _Tally:
    def __init__(self) -> None:
        self.pairs = Counter[tuple[int, int]]()
        self.bins = np.zeros((3, BINS))  # by confidence: answers, hits, summed confidence
        self.loss = 0.0

    def add(self, marks: np.ndarray) -> None:
        self.pairs.update(zip(marks["actual"].tolist(), marks["winner"].tolist(), strict=True))
        self.loss -= np.log(np.maximum(marks["chance"], FLOOR)).sum()
        answers = marks[marks["winner"] >= 0]
        bins = np.minimum(answers["confidence"] * BINS, BINS - 1).astype(np.int64)
        for row, amounts in enumerate((None, answers["winner"] == answers["actual"], answers["confidence"])):
            self.bins[row] += np.bincount(bins, amounts, BINS)


class Scoreboard:
    def __init__(self) -> None:
        self._recent = np.empty(0, MARK)
        self._all: _Tally | None = None
        self._curve = deque[Point](maxlen=POINTS)
        self._since_point = 0

    def add(self, outcome: Outcome, *, keep_all: bool) -> None:
        """Note an outcome's labelled events. Unless all are kept, only the recent ones are reported."""
        marks = np.empty(len(outcome.rows), MARK)
        marks["actual"], marks["winner"] = outcome.facts[:, ACTUAL], outcome.winners
        marks["confidence"], marks["chance"] = outcome.figures[:, CONFIDENCE], outcome.figures[:, CHANCE_OF_ACTUAL]
        if keep_all:
            self._all = self._all or _Tally()
            self._all.add(marks := marks[marks["actual"] >= 0])
        self._recent = np.concatenate([self._recent.view(np.int64), marks.view(np.int64)]).view(MARK)[-RECENT:]
        self._since_point += len(marks)
        if self._since_point >= POINT_EVERY:
            latest = self._recent[-5 * POINT_EVERY :]
            hits = (latest["winner"] == latest["actual"]) & (latest["winner"] >= 0)
            self._curve.append(Point(int(outcome.facts[-1, LEARNED]), float(hits.mean())))
            self._since_point = 0

    def forget_class(self, number: int) -> None:
        """Another class has taken this number."""
        self._recent = self._recent[(self._recent["actual"] != number) & (self._recent["winner"] != number)]

    def report(self, names: list[str]) -> Quality:
        if not (tally := self._all):
            tally = _Tally()
            tally.add(self._recent)
        events, confusion, chosen = tally.pairs.total(), dict[str, dict[str | None, int]](), Counter[str | None]()
        for (actual, winner), count in tally.pairs.most_common():
            predicted = None if winner < 0 else names[winner] if winner < len(names) else UNSEEN
            row = confusion.setdefault(names[actual] if 0 <= actual < len(names) else UNSEEN, {})
            row[predicted] = row.get(predicted, 0) + count
            chosen[predicted] += count
        classes = {
            name: ClassQuality(
                _ratio(row.get(name, 0), chosen[name]), _ratio(row.get(name, 0), sum(row.values())), sum(row.values())
            )
            for name, row in confusion.items()
        }
        above = [tally.bins[:, round(threshold * BINS) :].sum(1).tolist() for threshold in THRESHOLDS]
        tenths = tally.bins.reshape(3, 10, -1).sum(2).T.tolist()
        return Quality(
            events=events,
            accuracy=_ratio(tally.bins[1].sum(), events),
            log_loss=_ratio(tally.loss, events),
            confusion=confusion,
            classes=classes,
            coverage=[
                Coverage(t, n / events, _ratio(hits, n))
                for t, (n, hits, _) in zip(THRESHOLDS, above, strict=True)
                if events
            ],
            calibration=[Bin(confidence / n, hits / n, int(n)) for n, hits, confidence in tenths if n],
            curve=list(self._curve),
        )


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
