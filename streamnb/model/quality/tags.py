"""Quality with `multilabel`. An answer's label and its winner are each the hash of a whole set of tags."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from streamnb.arrays import Flags, Ints, Keys, Structs
from streamnb.model.labels import class_hash
from streamnb.model.quality.figures import ClassQuality, Quality, hit_rates, in_window, overall_quality
from streamnb.model.tags import set_hash

TagNames = Mapping[int, tuple[str, ...]]


class TagSetNames(dict[int, tuple[str, ...]]):
    """The tags of each set that has been noted, by its hash."""

    def note(self, tags: Iterable[str]) -> int:
        self.setdefault(hash := set_hash(tags := tuple(tags)), tags)
        return hash

    def only(self, hashes: Keys) -> "TagSetNames":
        return TagSetNames({hash: self[hash] for hash in np.unique(hashes).tolist() if hash in self})


def tag_quality(answers: Structs, labels: list[str], names: TagNames) -> Quality:
    """`answers` are oldest first. Accuracy is the share whose tags were all right."""
    labels = sorted(filter(None, labels))
    overall, answers = overall_quality(answers), answers[answers["label"] != 0][::-1]
    numbers = {class_hash(label): number for number, label in enumerate(labels)}
    actual, given = (_pairs(answers[column], numbers, names) for column in ("label", "winner"))

    def rates(pairs: Ints, is_hit: Flags) -> tuple[list[float | None], list[int]]:
        events, tags = np.divmod(pairs, max(len(labels), 1))
        recent = in_window(tags, answers["weight"][events])
        return hit_rates(tags[recent], is_hit[recent], answers["weight"][events][recent], len(labels))

    (recalls, events), (precisions, named) = rates(actual, np.isin(actual, given)), rates(given, np.isin(given, actual))
    every = dict(zip(labels, map(ClassQuality, precisions, recalls, events, named), strict=True))
    classes = {tag: each for tag, each in every.items() if each.events or each.answers}
    found = {tag: round((each.recall or 0) * each.events) for tag, each in classes.items() if each.events}
    confusion = {tag: {tag: hits, None: classes[tag].events - hits} for tag, hits in found.items()}
    return replace(overall, classes=classes, confusion=confusion)


def _pairs(sets: Keys, numbers: Mapping[int, int], names: TagNames) -> Ints:
    """For each tag of each answer, in order: the answer's place times the number of tags, plus the tag's number."""
    distinct, set_of = np.unique(sets, return_inverse=True)
    hashes = (map(class_hash, names.get(hash, ())) for hash in distinct.tolist())
    tags = [[numbers[tag] for tag in own if tag in numbers] for own in hashes]
    sizes = np.array([len(own) for own in tags], np.int64)
    starts, counts = (np.cumsum(sizes) - sizes)[set_of], sizes[set_of]
    places = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    flat = np.array([tag for own in tags for tag in own], np.int64)
    pairs: Ints = np.repeat(np.arange(len(sets)), counts) * len(numbers) + flat[places]
    return pairs
