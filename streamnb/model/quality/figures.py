"""Works out quality from answers and their labels. docs/quality.md defines each figure and its window."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Flags, Floats, Integers, Structs
from streamnb.model.labels import class_hash
from streamnb.model.quality.answers import is_first_of_its_kind, rank_in_group

WINDOW = 10_000  # labels behind each figure, at most
LEAST_SAMPLES = 1000  # a window holds so many sampled answers, even if they stand for more labels than that
FLOOR = 1e-6  # the least probability that log loss counts
CALIBRATION_BINS = 10
POINTS, LEAST_PER_POINT = 50, 100  # of the curve

Confusion = dict[str, dict[str | None, int]]  # by actual class, then predicted; None is an abstention


class ClassQuality(NamedTuple):
    precision: float | None
    recall: float | None
    events: int  # with this label; they are behind the recall
    answers: int  # that named this class; they are behind the precision


class Bin(NamedTuple):
    confidence: float
    accuracy: float
    events: int


class Point(NamedTuple):
    labels_ago: int
    accuracy: float


@dataclass(frozen=True)
class Quality:
    """An abstention counts as a miss in accuracy and recall."""

    events: int
    accuracy: float | None
    log_loss: float | None
    abstentions: float | None  # a share of the events
    classes: dict[str, ClassQuality]
    confusion: Confusion  # a row has the events behind the recall
    calibration: list[Bin]
    curve: list[Point]  # oldest first


def quality_of(answers: Structs, labels: list[str]) -> Quality:
    """`answers` are oldest first. One that names none of the model's classes cannot be its own, and is left out."""
    labels = sorted(labels, key=class_hash)
    hashes = np.array([0, *map(class_hash, labels)], np.uint64)  # so classes are numbered from 1, and 0 is none
    is_known = np.isin(answers["label"], hashes[1:]) & np.isin(answers["winner"], hashes)
    answers = np.compress(is_known, answers)
    overall, answers = overall_quality(answers), answers[::-1]
    actual, winners = (hashes.searchsorted(answers[name]).astype(np.int16) for name in ("label", "winner"))
    hits, weights = actual == winners, answers["weight"]

    for_recall, for_precision = in_window(actual, weights), in_window(winners, weights)
    recalls, events = hit_rates(actual[for_recall], hits[for_recall], weights[for_recall], len(hashes))
    precisions, named = hit_rates(winners[for_precision], hits[for_precision], weights[for_precision], len(hashes))
    classes = dict(zip(labels, map(ClassQuality, precisions[1:], recalls[1:], events[1:], named[1:]), strict=True))
    return replace(
        overall,
        classes={name: each for name, each in sorted(classes.items()) if each.events or each.answers},
        confusion=_confusion(actual[for_recall], winners[for_recall], weights[for_recall], labels),
    )


def overall_quality(answers: Structs) -> Quality:
    """With no figures by class. `answers` are oldest first."""
    answers = np.take(answers, np.flatnonzero(answers["label"])[::-1])
    hits, weights = answers["label"] == answers["winner"], answers["weight"]
    count = int(in_window(np.zeros(len(answers), np.int16), weights).sum())
    recent = answers[:count]
    return Quality(
        events=count,
        accuracy=_mean(hits[:count], weights[:count]),
        log_loss=_mean(-np.log(np.maximum(_probability_of_the_label(recent), FLOOR)), weights[:count]),
        abstentions=_mean(recent["winner"] == 0, weights[:count]),
        classes={},
        confusion={},
        calibration=_calibration(recent, hits[:count]),
        curve=_curve(hits, weights),
    )


def in_window(groups: Integers, weights: Floats) -> Flags:
    """Which answers, newest first, are among the latest of their group."""
    order, newer = np.argsort(groups, kind="stable"), np.empty(len(groups))
    before = np.cumsum(weights[order]) - weights[order]
    newer[order] = before - np.maximum.accumulate(np.where(is_first_of_its_kind(groups[order]), before, 0))
    return (newer < WINDOW) | (rank_in_group(groups) < LEAST_SAMPLES)


def hit_rates(classes: Integers, hits: Flags, weights: Floats, count: int) -> tuple[list[float | None], list[int]]:
    right, whole = (np.bincount(classes, each, count).tolist() for each in (weights * hits, weights))
    rates = [part / total if total else None for part, total in zip(right, whole, strict=True)]
    return rates, np.bincount(classes, minlength=count).tolist()


def _mean(values: Floats | Flags, weights: Floats) -> float | None:
    """Of the values that are known."""
    is_known = ~np.isnan(values)
    return float(np.average(values[is_known], weights=weights[is_known])) if is_known.any() else None


def _probability_of_the_label(answers: Structs) -> Floats:
    """If a correction has moved an event to a class whose probability was not kept, the most that it can have had."""
    label, winner, scored = answers["label"], answers["winner"], answers["scored"]
    confidence, probability = answers["confidence"].astype(np.float64), answers["probability"].astype(np.float64)
    is_counted_already = (scored != 0) & ((winner == 0) | (winner == scored))
    rest = 1 - probability - np.where(is_counted_already, 0, confidence)
    return np.select([label == scored, label == winner], [probability, confidence], rest)


def _confusion(actual: Integers, winners: Integers, weights: Floats, labels: list[str]) -> Confusion:
    """A row adds up to about its number of answers, and is shared out by their weights."""
    names: list[str | None] = [None, *labels]
    pairs, pair_of = np.unique(actual.astype(np.int64) * len(names) + winners, return_inverse=True)
    mean_weights = np.bincount(actual, weights)[actual] / np.bincount(actual)[actual]
    counts = np.bincount(pair_of, weights / mean_weights).tolist()
    confusion: Confusion = {}
    for count, pair in sorted(zip(counts, pairs.tolist(), strict=True), reverse=True):
        label, winner = divmod(pair, len(names))
        confusion.setdefault(labels[label - 1], {})[names[winner]] = max(round(count), 1)
    return confusion


def _calibration(answers: Structs, hits: Flags) -> list[Bin]:
    is_stated = (answers["winner"] != 0) & ~np.isnan(answers["confidence"])
    confidences, hits, weights = answers["confidence"][is_stated], hits[is_stated], answers["weight"][is_stated]
    bins = np.minimum(confidences * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(np.int64)
    sums = (np.bincount(bins, each).tolist() for each in (weights * confidences, weights * hits, weights, None))
    return [Bin(sure / whole, right / whole, count) for sure, right, whole, count in zip(*sums, strict=True) if count]


def _curve(hits: Flags, weights: Floats) -> list[Point]:
    points = min(len(hits) // LEAST_PER_POINT, POINTS)
    slices = np.arange(len(hits)) * points // max(len(hits), 1)
    right, whole = np.bincount(slices, weights * hits)[:points], np.bincount(slices, weights)[:points]
    labels_ago = np.round(np.cumsum(whole) - whole).astype(np.int64)
    return list(map(Point, labels_ago.tolist(), (right / whole).tolist()))[::-1]
