"""A model's two records of its own quality. They are kept with its counts, and never mixed."""

from collections.abc import Callable
from typing import NamedTuple

from streamnb.model.quality.answers import latest_answers, without_corrected
from streamnb.model.quality.estimate import MOST_SAMPLES, SampledAnswers
from streamnb.model.quality.figures import Quality, quality_of
from streamnb.model.quality.served import MOST_ANSWERS, ServedAnswers


class Qualities(NamedTuple):
    served: Quality
    estimated: Quality


class QualityMonitor:
    __slots__ = ("_reported", "sampled", "served")

    def __init__(self) -> None:
        self.served, self.sampled = ServedAnswers(), SampledAnswers()
        self._reported: dict[int, tuple[object, Quality]] = {}  # the last figures of each record, and what they were of

    def reporter(self, labels: list[str]) -> Callable[[], Qualities]:
        """A function that works out the present figures. It needs no lock, so learning can go on meanwhile."""
        served, sampled = self.served.log, self.sampled.log
        records = [(served.rows(), served.added, MOST_ANSWERS), (sampled.rows(), sampled.added, MOST_SAMPLES)]

        def figures(number: int) -> Quality:
            rows, added, limit = records[number]
            known = self._reported.get(number)
            if known is None or known[0] != (added, labels):
                answers = without_corrected(latest_answers(rows, limit))
                known = self._reported[number] = (added, labels), quality_of(answers, labels)
            return known[1]

        return lambda: Qualities(figures(0), figures(1))
