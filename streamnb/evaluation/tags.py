"""An evaluation with `multilabel`. An event's label and its winner are each the number of a whole set of tags."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streamnb.arrays import Flags, Floats, Ints, Structs
from streamnb.evaluation.report import Report, class_report, report_of
from streamnb.evaluation.scores import Scores
from streamnb.evaluation.tally import Tally
from streamnb.limits import MAX_CLASSES
from streamnb.model.batch import NO_CLASS, UNTRAINED, Outcome
from streamnb.model.tags import set_hash, tags_in


class TagTally(Tally):
    def __init__(self) -> None:
        super().__init__()
        self.sets: list[frozenset[int]] = []  # the numbers of each one's tags

    def _is_the_label(self, scores: Structs) -> Flags:
        pairs = zip(scores["label"].tolist(), scores["classes"].tolist(), strict=True)
        return np.array([[tag in self.sets[label] for tag in listed] for label, listed in pairs], np.bool_)

    def _probability_after_a_correction(self, scores: Structs, is_the_label: Flags) -> Floats:
        """As far as the listed tags tell."""
        probabilities: Floats = np.where(is_the_label, scores["probabilities"], 1 - scores["probabilities"]).prod(1)
        return probabilities


class TagScores(Scores):
    _tally: TagTally

    def __init__(self) -> None:
        super().__init__(TagTally())
        self._set_numbers: dict[int, int] = {}  # by hash

    def report(self) -> Report:
        """A tag that was missed counts as `abstained`."""
        tally, events, named, found = self.tally(), Counter[int](), Counter[int](), Counter[int]()
        for (label, winner), count in tally.pairs.items():
            own, given = self._tally.sets[label], self._tally.sets[winner] if winner != NO_CLASS else frozenset[int]()
            for counter, tags in ((events, own), (named, given), (found, own & given)):
                counter.update(dict.fromkeys(tags, count))
        numbers = [tag for tag, _ in events.most_common()] + sorted(named.keys() - events.keys())
        classes = {
            tally.names[tag]: class_report(
                tally, tag, Counter({tag: found[tag], NO_CLASS: events[tag] - found[tag]}), named[tag]
            )
            for tag in numbers
            if tag < MAX_CLASSES
        }
        f1 = 2 * found.total() / max(events.total() + named.total(), 1)
        return replace(report_of(tally, by_class=False), classes=classes, confidences=[], suggested=None, micro_f1=f1)

    def _labels_and_winners(self, outcome: Outcome, chosen: Ints, numbers: Ints) -> tuple[Ints, Ints]:
        spelled = np.array([NO_CLASS, *(self._number_of_set(tags_in(text)) for text in outcome.spellings[1:])])
        given = np.array([self._number_of_set(tags) for tags in outcome.tag_names()], np.int64)
        winners = np.where(outcome.predictions["reason"] == UNTRAINED, NO_CLASS, given)
        return spelled[outcome.effects["label"][outcome.predicted_events[chosen]]], winners[chosen]

    def _number_of_standing(self, hash: int) -> int:
        return self._set_numbers.get(hash, NO_CLASS)

    def _number_of_set(self, tags: Iterable[str]) -> int:
        number = self._set_numbers.setdefault(set_hash(tags := list(tags)), len(self._set_numbers))
        if number == len(self._tally.sets):
            self._tally.sets.append(frozenset(map(self._number_of, tags)))
        return number
