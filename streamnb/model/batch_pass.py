"""One batch on its way through the kernel: what has come of it so far, and at its end the outcome."""

import numpy as np

from streamnb.arrays import Flags
from streamnb.errors import Problem
from streamnb.features.sources import EventSource
from streamnb.jit.bind import Pointer
from streamnb.model.batch import OLD_HALF, Ask, Batch, Because, Outcome
from streamnb.model.request import Request
from streamnb.model.targets import Targets


class BatchPass:
    """Inside a pass, an event is named by its place in the batch. The outcome names it by its record's row."""

    def __init__(self, events: EventSource, targets: Targets, request: Request) -> None:
        self.events, self.targets, self.request = events, targets, request
        self.request_pointer = Pointer(request)
        self.predicted = self.learned = self.repeated = 0
        self.problems: dict[int, Problem] = {}
        self.because: dict[int, list[Because]] = {}
        self._replaced_names: tuple[str, ...] = ()  # of the classes whose numbers it has given to new ones

    def used(self) -> Flags:
        """Which events may be learned or predicted."""
        table, request = self.targets.table, self.request
        is_labelled = (table["label"] | table["previous"]) > 0 if len(table) else np.zeros(len(self.events), np.bool_)
        return np.where(is_labelled, request.learn or request.ask == Ask.ALL, request.ask >= Ask.UNLABELLED) > 0

    def refuse(self, event: int, problem: Problem) -> None:
        self.problems[event], self.targets.table["refused"][event] = problem, True

    def forget_class(self, number: int, labels: list[str]) -> None:
        """The batch's earlier predictions go on naming a class that is replaced, by a number past all the others."""
        predictions, ranked = self.request.predictions[: self.predicted], self.request.ranked[: self.predicted]
        for classes in (predictions["winner"], predictions["actual"], ranked["label"]):
            classes[classes == number] = len(labels) + len(self._replaced_names)
        self._replaced_names += (labels[number],)
        self.targets.forget_class(number)

    def outcome(self, batch: Batch, labels: list[str]) -> Outcome:
        predictions, ranked = self.request.predictions[: self.predicted], self.request.ranked[: self.predicted]
        because, events = None, predictions["row"].copy()
        if self.request.explain:
            because = [self.because.get(event, []) for event in events.tolist()]
        if batch.rows is not None and self.predicted:
            predictions["row"] = batch.rows[events]
        problems = {}
        for event in sorted(self.problems):
            # An earlier state of a row that cannot be used was never learned, so failing to retract it is no problem.
            if batch.halves is None or batch.halves[event] != OLD_HALF:
                problems[event if batch.rows is None else int(batch.rows[event])] = self.problems[event]
        labels = [*labels, *self._replaced_names] if self._replaced_names else labels
        answers = labels, predictions, ranked, because
        return Outcome(problems, self.learned, self.repeated, *answers, self.targets.table, events)
