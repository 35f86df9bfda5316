"""The figures of an evaluation. Their names are those of the JSON report, which docs/quality.md describes."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from streamnb.arrays import Ints
from streamnb.evaluation.tally import THRESHOLDS, Tally
from streamnb.limits import MAX_CLASSES
from streamnb.model.batch import NO_CLASS

TARGET = 0.95  # the precision that a setting is suggested for
LEAST_ANSWERS = 20  # with fewer, 95% cannot be told from luck
SHOWN = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999)
CONFIDENCES = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
SORTED = 0.05  # the label changes at most this often, against the same events shuffled


@dataclass(frozen=True)
class AtThreshold:
    """What a class would get if it won just when its probability reached the threshold."""

    threshold: float
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class AtConfidence:
    threshold: float
    coverage: float  # the share of events answered with at least this confidence
    accuracy: float | None  # among those


@dataclass(frozen=True)
class ClassReport:
    events: int
    precision: float | None
    recall: float | None
    average_precision: float | None
    thresholds: list[AtThreshold]
    suggested: AtThreshold | None  # the threshold with the most recall at the target
    abstained: int
    predicted: dict[str, int]  # what its events were taken for, commonest first


@dataclass(frozen=True)
class TenantReport:
    events: int
    accuracy: float
    log_loss: float


@dataclass(frozen=True)
class Report:
    """An abstention counts as a miss in accuracy and recall."""

    events: int
    accuracy: float | None
    log_loss: float | None
    classes: dict[str, ClassReport]  # largest first
    confidences: list[AtConfidence]
    suggested: AtConfidence | None  # the `min_confidence` with the most right answers at the target
    left_out: int  # repeats and corrections, which are not scored again
    sorted_by_label: bool
    tenants: dict[str, TenantReport]  # largest first
    micro_f1: float | None = None  # with tags. Accuracy and log loss are then of the whole set of them


def report_of(tally: Tally, *, by_class: bool = True) -> Report:
    events, supports, named = tally.pairs.total(), Counter[int](), Counter[int]()
    winners_of: dict[int, Counter[int]] = {}
    for (label, winner), count in tally.pairs.items():
        supports[label] += count
        named[winner] += count
        winners_of.setdefault(label, Counter())[winner] = count
    numbers = [number for number, _ in supports.most_common()] + sorted(named.keys() - supports.keys() - {NO_CLASS})
    numbers = [number for number in numbers if by_class and number < MAX_CLASSES]
    sums = sorted(zip(tally.by_tenant.T.tolist(), tally.tenants, strict=False), reverse=True)
    answers, hits = _at_or_above(tally.answers), _at_or_above(tally.hits)

    def at_confidence(at: int) -> AtConfidence:
        return AtConfidence(float(THRESHOLDS[at]), float(answers[at] / events), _ratio(hits[at], answers[at]))

    suggested = _best_on_target(hits, answers)
    return Report(
        events=events,
        accuracy=_ratio(hits[0], events),
        log_loss=_ratio(tally.loss, events),
        classes={tally.names[c]: class_report(tally, c, winners_of.get(c, Counter()), named[c]) for c in numbers},
        confidences=[at_confidence(at) for at in THRESHOLDS.searchsorted(CONFIDENCES)] if events else [],
        suggested=None if suggested is None else at_confidence(suggested),
        left_out=tally.left_out,
        sorted_by_label=_is_sorted(tally.label_changes, list(supports.values())),
        tenants={
            name: TenantReport(int(count), right / count, loss / count) for (count, right, loss), name in sums if count
        },
    )


def class_report(tally: Tally, number: int, winners: Counter[int], named: int) -> ClassReport:
    events = winners.total()
    flagged, found = _at_or_above(tally.flagged[number]), _at_or_above(tally.found[number])
    flagged[0], found[0] = tally.pairs.total(), events  # every event reaches a threshold of zero

    def at_threshold(at: int) -> AtThreshold:
        return AtThreshold(float(THRESHOLDS[at]), _ratio(found[at], flagged[at]), _ratio(found[at], events))

    gained, suggested = -np.diff(found, append=0), _best_on_target(found, flagged, first=1)
    return ClassReport(
        events=events,
        precision=_ratio(winners[number], named),
        recall=_ratio(winners[number], events),
        average_precision=_ratio((gained * found / np.maximum(flagged, 1)).sum(), events),
        thresholds=[at_threshold(at) for at in THRESHOLDS.searchsorted(SHOWN)],
        suggested=None if suggested is None else at_threshold(suggested),
        abstained=winners[NO_CLASS],
        predicted={tally.names[winner]: count for winner, count in winners.most_common() if winner != NO_CLASS},
    )


def _at_or_above(counts: Ints) -> Ints:
    return np.cumsum(counts[::-1])[::-1]


def _best_on_target(right: Ints, answers: Ints, first: int = 0) -> int | None:
    """Of the thresholds that keep the most right answers at the target, the middle one, for margin on both sides."""
    on_target = np.flatnonzero((right >= TARGET * answers) & (answers >= LEAST_ANSWERS))
    on_target = on_target[on_target >= first]
    best = on_target[right[on_target] == right[on_target].max(initial=0)]
    return int(best[len(best) // 2]) if len(best) else None


def _is_sorted(changes: int, supports: list[int]) -> bool:
    events = sum(supports)
    if_shuffled = events - sum(count * count for count in supports) / max(events, 1)
    return if_shuffled >= 3 * len(supports) > 3 and changes <= max(len(supports) - 1, SORTED * if_shuffled)


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
