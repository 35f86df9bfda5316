"""Scores each labelled event once, as it first comes, against the label that it ends with."""

from collections import Counter

from streamnb.evaluation.delay import NO_ROW, Delay, LabelDelay
from streamnb.evaluation.report import Report
from streamnb.evaluation.scores import Scores
from streamnb.evaluation.tags import TagScores
from streamnb.evaluation.tally import Tally
from streamnb.model.batch import Ask, Batch, Outcome
from streamnb.model.estimator import Estimator


class Evaluator:
    def __init__(self, model: Estimator, delay: Delay = 0) -> None:
        self.delay = LabelDelay(delay) if delay else None
        self._model, self._scores = model, TagScores() if model.spec.multilabel else Scores(Tally())

    def process(self, batch: Batch, explain: int = 0) -> Outcome:
        return self._learn_and_score(self.delay.apply(batch) if self.delay else batch, explain)

    def finish(self) -> Counter[str]:
        """Learn the labels that are still held. Return how many were `learned`, and how many `repeated`."""
        totals = Counter[str]()
        for batch in self.delay.release_all() if self.delay else ():
            outcome = self._learn_and_score(batch, explain=0)
            totals.update(learned=outcome.learned, repeated=outcome.repeated)
        return totals

    def report(self) -> Report:
        return self._scores.report()

    def _learn_and_score(self, batch: Batch, explain: int) -> Outcome:
        outcome = self._model.process(batch, ask=Ask.ALL, top=0, explain=explain)
        outcome.problems.pop(NO_ROW, None)  # a released event's problem was reported when it was held
        self._scores.add(outcome)
        return outcome
