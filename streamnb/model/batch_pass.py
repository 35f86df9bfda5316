"""One batch on its way through the kernel: what has come of it so far, and at its end the outcome."""

from typing import Any

import numpy as np

from streamnb.arrays import Flags, Ints
from streamnb.errors import Problem
from streamnb.features.sources import EventSource
from streamnb.jit.bind import Pointer
from streamnb.model.batch import NO_CLASS, OLD_HALF, Ask, Batch, Because, Outcome, TagBecause
from streamnb.model.request import Request
from streamnb.model.targets import Targets
from streamnb.model.trace import Trace

FEW_LABELS = 128


class BatchPass:
    """Inside a pass, an event is named by its place in the batch. The outcome names it by its record's row."""

    def __init__(self, events: EventSource, targets: Targets, request: Request) -> None:
        self.events, self.targets, self.request = events, targets, request
        self.request_pointer = Pointer(request)
        self.predicted = self.learned = self.repeated = 0
        self.problems: dict[int, Problem] = {}
        self.because: dict[int, list[Any]] = {}
        self._replaced_names: tuple[str, ...] = ()  # of the classes whose numbers it has given to new ones

    def used(self) -> Flags:
        """Which events may be learned or predicted."""
        table, request = self.targets.table, self.request
        is_labelled = (table["label"] | table["previous"]) > 0 if len(table) else np.zeros(len(self.events), np.bool_)
        return np.where(is_labelled, request.learn or request.ask == Ask.ALL, request.ask >= Ask.UNLABELLED) > 0

    def refuse(self, event: int, problem: Problem) -> None:
        self.problems[event], self.targets.table["refused"][event] = problem, True

    def add_explanation(self, event: int, causes: list[Because], trace: Trace) -> None:
        """With tags there is one for each tag of the answer, and the event is predicted again for the next."""
        if not self.request.tags.shape[1]:
            self.because[event] = causes
            return
        tags, explained = self.request.tags[self.predicted - 1], self.because.setdefault(event, [])
        explained.append(causes)
        has_more = len(explained) < len(tags) and tags[len(explained)] != NO_CLASS
        trace.comparison["tag"], self.predicted = len(explained) if has_more else 0, self.predicted - int(has_more)

    def forget_class(self, number: int, labels: list[str], event: int) -> None:
        """For this event, its model gives the number of a class to another.

        The batch's earlier predictions go on naming the old class, by a number past all the others. Those of tenants
        are numbered by name already.
        """
        if len(self.request.tenants):
            self.targets.forget_class(number, self.request.tenants[event])
            return
        for classes in self._class_numbers():
            classes[classes == number] = len(labels) + len(self._replaced_names)
        self._replaced_names += (labels[number],)
        self.targets.forget_class(number)

    def renumber_classes(self, labels: list[str]) -> list[str]:
        """Number the classes in the predictions from zero, and return only their labels."""
        if len(labels) <= FEW_LABELS:
            return labels.copy()
        arrays = self._class_numbers()
        used = np.unique(np.concatenate([[NO_CLASS], *(classes.ravel() for classes in arrays)]))
        for classes in arrays:
            classes[:] = used.searchsorted(classes) + NO_CLASS
        return list(map(labels.__getitem__, used[1:].tolist()))

    def _class_numbers(self) -> list[Ints]:
        predictions, ranked = self.request.predictions[: self.predicted], self.request.ranked[: self.predicted]
        return [predictions["winner"], predictions["actual"], ranked["label"], self.request.tags[: self.predicted]]

    def outcome(self, batch: Batch, labels: list[str]) -> Outcome:
        predictions, ranked = self.request.predictions[: self.predicted], self.request.ranked[: self.predicted]
        because, events, tags = None, predictions["row"].copy(), self.request.tags[: self.predicted]
        if self.request.explain:
            because = [self.because.get(event, []) for event in events.tolist()]
            if tags.shape[1]:
                because = [_by_tag(own, given, labels) for own, given in zip(because, tags.tolist(), strict=True)]
        if batch.rows is not None and self.predicted:
            predictions["row"] = batch.rows[events]
        problems = {}
        for event in sorted(self.problems):
            # An earlier state of a row that cannot be used was never learned, so failing to retract it is no problem.
            if batch.halves is None or batch.halves[event] != OLD_HALF:
                problems[event if batch.rows is None else int(batch.rows[event])] = self.problems[event]
        labels = [*labels, *self._replaced_names] if self._replaced_names else labels
        answers = labels, predictions, ranked, because
        tenants = None if batch.tenants is None else list(map(batch.tenants.__getitem__, events.tolist()))
        targets = self.targets.table, events, self.targets.texts
        return Outcome(problems, self.learned, self.repeated, *answers, *targets, tags, tenants)


def _by_tag(explanations: list[list[Because]], tags: list[int], labels: list[str]) -> list[TagBecause]:
    return [
        TagBecause(labels[tag], *cause) for tag, causes in zip(tags, explanations, strict=False) for cause in causes
    ]
