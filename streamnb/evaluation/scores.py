"""Keeps the latest events' scores, so that a correction can still move them, and adds older ones to a tally."""

import numpy as np

from streamnb.arrays import Ints, Structs
from streamnb.evaluation.report import Report, report_of
from streamnb.evaluation.tally import LISTED, SCORE, Tally
from streamnb.model.batch import FIRST_COPY, HELD, LATER_COPY, NO_CLASS, UNTRAINED, Outcome
from streamnb.model.labels import class_hash

CORRECTABLE = 500_000  # events
RELABEL = np.dtype([("identity", np.uint64), ("label", np.int32)])


class Scores:
    """It numbers the classes itself, since a model reuses numbers."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._scores, self._relabels, self._waiting = [np.empty(0, SCORE)], [np.empty(0, RELABEL)], 0
        self._numbers: dict[int, int] = {}  # by the hash of the name
        self._last_labels: list[str] | None = None
        self._last_numbers = np.empty(0, np.int64)

    def add(self, outcome: Outcome) -> None:
        if not len(outcome.effects):
            return
        numbers, effects = self._numbers_of(outcome.labels), outcome.effects
        copies = effects["copy"][outcome.predicted_events]
        self._tally.left_out += int((copies == LATER_COPY).sum())
        self._scores.append(self._scores_of(outcome, np.flatnonzero(copies == FIRST_COPY), numbers))
        self._waiting += len(self._scores[-1])

        later = effects[(effects["copy"] == LATER_COPY) & (effects["role"] != HELD) & (effects["identity"] != 0)]
        if len(later):
            labels = list(map(self._number_of_standing, later["standing"].tolist()))
            self._relabels.append(np.array(list(zip(later["identity"].tolist(), labels, strict=True)), RELABEL))
            self._waiting += len(later)
        if self._waiting > CORRECTABLE // 2:
            self._settle(keep=CORRECTABLE)

    def report(self) -> Report:
        return report_of(self.tally())

    def tally(self) -> Tally:
        """Call this at the end. No later correction is followed."""
        self._settle(keep=0)
        return self._tally

    def _settle(self, keep: int) -> None:
        scores, relabels = np.concatenate(self._scores), np.concatenate(self._relabels)[::-1]
        # While an event's label is held, the model takes each of its copies for the first.
        is_first = scores["identity"] == 0
        is_first[np.unique(scores["identity"], return_index=True)[1]] = True
        self._tally.left_out += int((~is_first).sum())
        scores = np.compress(is_first, scores)

        identities, latest = np.unique(relabels["identity"], return_index=True)
        moved = np.flatnonzero(np.isin(scores["identity"], identities))
        scores["label"][moved] = relabels["label"][latest[identities.searchsorted(scores["identity"][moved])]]
        settled = max(len(scores) - keep, 0)
        self._tally.add(np.compress(scores["label"][:settled] != NO_CLASS, scores[:settled]))
        self._scores, self._relabels, self._waiting = [scores[settled:]], [np.empty(0, RELABEL)], 0

    def _numbers_of(self, labels: list[str]) -> Ints:
        """The own number of each of a model's classes, and last of NO_CLASS."""
        if labels is not self._last_labels:
            numbers = list(map(self._number_of, labels))
            self._last_labels, self._last_numbers = labels, np.array([*numbers, NO_CLASS])
        return self._last_numbers

    def _number_of(self, label: str) -> int:
        number = self._numbers.setdefault(class_hash(label), len(self._numbers))
        self._tally.names[number : number + 1] = [label]
        return number

    def _number_of_standing(self, hash: int) -> int:
        return self._numbers.get(hash, NO_CLASS)

    def _labels_and_winners(self, outcome: Outcome, chosen: Ints, numbers: Ints) -> tuple[Ints, Ints]:
        return numbers[outcome.predictions["actual"][chosen]], numbers[outcome.predictions["winner"][chosen]]

    def _scores_of(self, outcome: Outcome, chosen: Ints, numbers: Ints) -> Structs:
        predictions, ranked = np.take(outcome.predictions, chosen), np.take(outcome.ranked[:, :LISTED], chosen, axis=0)
        scores = np.zeros(len(chosen), SCORE)
        scores["identity"] = outcome.effects["identity"][outcome.predicted_events[chosen]]
        scores["label"], scores["winner"] = self._labels_and_winners(outcome, chosen, numbers)
        scores["scored"], scores["confidence"] = scores["label"], np.nan_to_num(predictions["confidence"])
        if outcome.tenants:
            tenants = self._tally.tenants
            scores["tenant"] = [tenants.setdefault(outcome.tenants[at], len(tenants)) for at in chosen.tolist()]
        scores["probability"], scores["classes"] = predictions["actual_probability"], NO_CLASS
        scores["classes"][:, : ranked.shape[1]] = numbers[ranked["label"]]
        scores["probabilities"][:, : ranked.shape[1]] = ranked["probability"]
        scores["probabilities"][predictions["reason"] == UNTRAINED] = 0  # no threshold would have made it an answer
        return scores
