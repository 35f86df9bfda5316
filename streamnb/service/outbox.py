"""Fills a turn with what the owner of a partition owes: one prediction or one dead letter for each event."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import orjson

from streamnb.errors import Cause, Problem
from streamnb.kafka.batches.encode import sizes, with_trace_headers_only
from streamnb.kafka.group import Turn
from streamnb.records import Records
from streamnb.settings.kafka import KafkaSettings
from streamnb.stats import RecentDeadLetter, Stats
from streamnb.wire.encode.dead_letters import dead_letters


class Outbox:
    """Addresses answers to their topics, and counts them in the vitals once they are committed.

    A bad event below its partition's offset in `reported` has its dead letter already.
    """

    def __init__(
        self,
        kafka: KafkaSettings,
        stats: Stats,
        turn: Turn,
        max_bytes_of: dict[str, int],
        reported: Mapping[tuple[str, int], int] | None = None,
    ) -> None:
        self._kafka, self._stats, self._turn, self._max_bytes_of = kafka, stats, turn, max_bytes_of
        self._reported = reported or {}

    def predict(self, source: Records, predictions: Records, by_label: Counter[str | None]) -> None:
        if not len(predictions):
            return
        max_bytes = self._max_bytes_of[self._kafka.predictions]
        if sizes(predictions).max() > max_bytes:
            fits = sizes(with_trace_headers_only(predictions)) <= max_bytes
            by_label = by_label - Counter(
                orjson.loads(predictions.values[row] or b"")["label"] for row in np.flatnonzero(~fits).tolist()
            )
            too_large = Problem(
                Cause.PAST_LIMIT,
                f"The prediction, with the event's key and id, is over the {max_bytes:,} bytes that its topic takes.",
                "Shorten the key or the id, or raise the topic's max.message.bytes.",
            )
            self.refuse(source.take(source.offsets.searchsorted(predictions.offsets[~fits])), too_large)
            predictions = predictions.take(fits)
        self._send(self._kafka.predictions, predictions)
        self._turn.after_commit.append(partial(_note_predictions, self._stats, by_label, int(source.timestamps[0])))

    def refuse(self, records: Records, problem: Problem) -> None:
        self.report(*refusals(records, problem, self._max_bytes_of[self._kafka.dead_letters]))

    def report(self, letters: Records, problems: list[Problem]) -> None:
        if first_new := self._reported.get((letters.topic, letters.partition)):
            is_new = letters.offsets >= first_new
            letters, problems = letters.take(is_new), list(compress(problems, is_new))
        if len(letters):
            self._send(self._kafka.dead_letters, letters)
            self._turn.after_commit.append(partial(_note_dead_letters, self._stats, letters, problems))

    def _send(self, topic: str, records: Records) -> None:
        # With its source's time, the answer to an old event could expire as soon as it was written.
        now = np.full(len(records), round(time.time() * 1000))
        self._turn.send(topic, replace(with_trace_headers_only(records), timestamps=now))


def refusals(records: Records, problem: Problem, max_bytes: int) -> tuple[Records, list[Problem]]:
    """A dead letter for each record, all with the same problem."""
    return dead_letters(records, dict.fromkeys(range(len(records)), problem), max_bytes), [problem] * len(records)


# These are not methods, because a turn that referred to its outbox would keep its buffers until a garbage collection.
def _note_predictions(stats: Stats, by_label: Counter[str | None], oldest: int) -> None:
    stats.predictions.update(by_label)
    if oldest > 0:
        stats.latencies.append(max(time.time() - oldest / 1000, 0))


def _note_dead_letters(stats: Stats, letters: Records, problems: list[Problem]) -> None:
    stats.dead_letters.update(problem.cause.value for problem in problems)
    recent = stats.recent_dead_letters
    for row in range(len(letters))[-(recent.maxlen or 0) :]:
        source = f"{letters.topic}[{letters.partition}] at {letters.offsets[row]}"
        recent.append(RecentDeadLetter(time.time(), problems[row].cause.value, str(problems[row]), source))
