"""A model's two records of its own quality. They are kept with its counts, and never mixed."""

import json
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays import Keys, Structs
from streamnb.model.batch import Batch, Outcome
from streamnb.model.labels import class_hash
from streamnb.model.quality.answers import ANSWER, latest_answers, without_corrected
from streamnb.model.quality.estimate import MOST_SAMPLES, SampledAnswers
from streamnb.model.quality.figures import Quality, overall_quality, quality_of
from streamnb.model.quality.served import MOST_ANSWERS, GivenAnswers, ServedAnswers, read_answers, read_tag_answers
from streamnb.model.quality.tags import TagSetNames, tag_quality
from streamnb.model.state import State
from streamnb.model.tags import tags_in
from streamnb.model.targets import Targets
from streamnb.settings.model import ModelSpec
from streamnb.values import fold

LOGS = "quality.served", "quality.sampled"
CLASS_COLUMNS = "label", "previous", "winner", "scored"


class Qualities(NamedTuple):
    served: Quality
    estimated: Quality


class QualityMonitor:
    __slots__ = ("_aliases", "_reported", "_tag_sets", "sampled", "served")

    def __init__(self, spec: ModelSpec) -> None:
        self.served, self.sampled, self._aliases = ServedAnswers(), SampledAnswers(), spec.new_names
        self._tag_sets = TagSetNames() if spec.multilabel else None
        self._reported: dict[object, tuple[object, Quality]] = {}  # the last figures, and what they were of

    def read_given(self, predictions: Sequence[Any], targets: Targets) -> GivenAnswers:
        if self._tag_sets is None:
            return read_answers(predictions, targets, self._aliases)
        return read_tag_answers(predictions, self._tag_sets.note, self._aliases)

    def add(self, batch: Batch, outcome: Outcome, given: GivenAnswers | None, sampled_weight: float | None) -> None:
        """Call this once the batch is learned. With no weight, its predictions are not a sample for the estimate."""
        is_sampled = sampled_weight is not None and len(outcome.predictions) > 0
        if not (given or len(self.served.log) or is_sampled):
            return
        hashes = self._hashes_of_spellings(outcome)
        self.served.add(batch, outcome.effects, hashes, given)
        if sampled_weight and is_sampled:
            self.sampled.add(outcome, hashes, self._hashes_of_winners(outcome), sampled_weight, given)
        if self._tag_sets and len(self._tag_sets) > 4 * (len(self.served.log) + len(self.sampled.log)) + 4096:
            self._tag_sets = self._tag_sets.only(_classes_in(self.served.log.rows(), self.sampled.log.rows()))

    def reporter(self, labels: list[str] | None, tenant: int | None = None) -> Callable[[], Qualities]:
        """A function that works out the present figures. It needs no lock, so learning can go on meanwhile.

        With no labels, there are no figures by class.
        """
        served, sampled, tag_sets = self.served.log, self.sampled.log, self._tag_sets
        records = [(served.rows(), served.added, MOST_ANSWERS), (sampled.rows(), sampled.added, MOST_SAMPLES)]

        def work_out(rows: Structs, limit: int) -> Quality:
            answers = latest_answers(rows, limit)
            answers = without_corrected(answers if tenant is None else answers[answers["tenant"] == tenant])
            if labels is None:
                return overall_quality(answers)
            return quality_of(answers, labels) if tag_sets is None else tag_quality(answers, labels, tag_sets)

        def figures(number: int) -> Quality:
            (rows, added, limit), key = records[number], (number, tenant is None)
            known = self._reported.get(key)
            if known is None or known[0] != (added, labels, tenant):
                known = self._reported[key] = (added, labels, tenant), work_out(rows, limit)
            return known[1]

        return lambda: Qualities(figures(0), figures(1))

    def state(self) -> State:
        """Its arrays are shared with the monitor, which never changes a row that it has written."""
        logs = [self.served.log.rows(), self.sampled.log.rows()]
        return State({"arrivals": dict(self.served.arrivals)}, {}) | _state_of(logs, self._tag_sets or TagSetNames())

    def load(self, saved: State) -> None:
        self.served.arrivals = dict(saved.meta["arrivals"])
        if self._tag_sets is None:
            renamed = {class_hash(old): class_hash(new) for old, new in self._aliases.items()}
        else:
            renamed = {
                hash: self._tag_sets.note({self._aliases.get(fold(tag), tag) for tag in tags})
                for hash, tags in _tag_sets_in(saved).items()
            }
        for log, rows in zip((self.served.log, self.sampled.log), _logs_in(saved), strict=True):
            log.append(_renamed(rows, renamed) if self._aliases else rows)

    def _hashes_of_spellings(self, outcome: Outcome) -> Keys:
        texts, tag_sets = outcome.spellings[1:], self._tag_sets
        hashes = map(class_hash, texts) if tag_sets is None else map(tag_sets.note, map(tags_in, texts))
        return np.array([0, *hashes], np.uint64)

    def _hashes_of_winners(self, outcome: Outcome) -> Keys:
        if self._tag_sets is not None:
            return np.array(list(map(self._tag_sets.note, outcome.tag_names())), np.uint64)
        winners, winner_of = np.unique(outcome.predictions["winner"], return_inverse=True)
        return np.array([class_hash(outcome.labels[c]) if c >= 0 else 0 for c in winners.tolist()], np.uint64)[
            winner_of
        ]


def of_tenants(saved: State, hashes: Collection[int], *, keep: bool) -> State:
    """The state with only these tenants' answers, or with only the others'."""
    tenants = np.array(list(hashes), np.uint64)
    logs = [rows[np.isin(rows["tenant"], tenants) == keep] for rows in _logs_in(saved)]
    for rows in logs if keep else ():
        rows["identity"] = np.where(rows["identity"], (rows["identity"] ^ rows["tenant"]) | np.uint64(1), 0)
        rows["tenant"] = 0
    return saved | _state_of(logs, _tag_sets_in(saved))


def _state_of(logs: list[Structs], tag_sets: TagSetNames) -> State:
    names = list(tag_sets.only(_classes_in(*logs)).values()) if tag_sets else []
    arrays = {key: rows.view(np.uint8).reshape(-1, ANSWER.itemsize) for key, rows in zip(LOGS, logs, strict=True)}
    return State({}, arrays | {"quality.tag_sets": np.frombuffer(json.dumps(names).encode(), np.uint8)})


def _logs_in(saved: State) -> list[Structs]:
    return [saved.arrays[key].reshape(-1).view(ANSWER) for key in LOGS]


def _tag_sets_in(saved: State) -> TagSetNames:
    tag_sets = TagSetNames()
    for tags in json.loads(saved.arrays["quality.tag_sets"].tobytes()):
        tag_sets.note(tags)
    return tag_sets


def _classes_in(*logs: Structs) -> Keys:
    return np.concatenate([rows[column] for rows in logs for column in CLASS_COLUMNS])


def _renamed(rows: Structs, new_hashes: dict[int, int]) -> Structs:
    rows = rows.copy()
    for column in CLASS_COLUMNS:
        distinct, place = np.unique(rows[column], return_inverse=True)
        rows[column] = np.array([new_hashes.get(hash, hash) for hash in distinct.tolist()], np.uint64)[place]
    return rows
