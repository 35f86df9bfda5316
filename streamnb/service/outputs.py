"""Adds predictions and dead letters to a turn, within their topics' size limits, and counts them once committed."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import orjson

from streamnb.engine import Processed
from streamnb.errors import Cause, Problem
from streamnb.kafka.batches.encode import sizes, with_copied_headers
from streamnb.kafka.group import Turn
from streamnb.records import Records
from streamnb.service.routes import Routes
from streamnb.settings.kafka import KafkaSettings
from streamnb.stats import RecentDeadLetter, Stats
from streamnb.wire.encode.dead_letters import dead_letters

RECENT_PER_CAUSE = 3  # dead letters kept for the status page; by cause, so that a common one hides no other


class OutputTopics:
    """`max_bytes` gives a topic's current limit on the size of a record.

    A bad event below its partition's offset in `reported` has its dead letter already, and gets no second one.
    `headers` are copied from the events, as well as the trace headers.
    """

    def __init__(
        self,
        kafka: KafkaSettings,
        stats: Stats,
        max_bytes: Callable[[str], int],
        reported: Mapping[tuple[str, int], int] | None = None,
        headers: Sequence[str] = (),
    ) -> None:
        self._kafka, self._stats, self._max_bytes = kafka, stats, max_bytes
        self._reported = {} if reported is None else reported
        self._routes, self._headers = Routes(kafka), headers

    @property
    def max_dead_letter_bytes(self) -> int:
        return self._max_bytes(self._kafka.dead_letters)

    def send_predictions(self, turn: Turn, events: Records, done: Processed) -> None:
        """Each goes to its class's topic. One that is too large for it is replaced by a dead letter for its event."""
        if not len(done.predictions):
            return
        by_label, problems = done.by_label, dict[int, Problem]()
        for topic, predictions in self._routes.split(self._outgoing(done.predictions), done.winners):
            max_bytes = self._max_bytes(topic)
            if not (fits := sizes(predictions) <= max_bytes).all():
                too_large, predictions = predictions.take(~fits), predictions.take(fits)
                answers = (orjson.loads(too_large.values[row] or b"") for row in range(len(too_large)))
                by_label = by_label - Counter(map(_counted_under, answers))
                rows = events.offsets.searchsorted(too_large.offsets).tolist()
                problems |= dict.fromkeys(rows, _too_large(topic, max_bytes))
            turn.send(topic, predictions)
        self.send_dead_letters(turn, *self.dead_letters(events, problems))
        turn.after_commit.append(partial(self._count_predictions, by_label, int(events.timestamps[0])))

    def send_dead_letters(self, turn: Turn, letters: Records, problems: list[Problem]) -> None:
        if first_new := self._reported.get((letters.topic, letters.partition)):
            is_new = letters.offsets >= first_new
            letters, problems = letters.take(is_new), list(compress(problems, is_new))
        if len(letters):
            turn.send(self._kafka.dead_letters, self._outgoing(letters))
            turn.after_commit.append(partial(self._count_dead_letters, letters, problems))

    def reject(self, turn: Turn, events: Records, problem: Problem) -> None:
        """Send a dead letter for each of these events."""
        self.send_dead_letters(turn, *self.dead_letters_for(events, problem))

    def dead_letters(self, events: Records, problems: dict[int, Problem]) -> tuple[Records, list[Problem]]:
        """A dead letter for each row that has a problem, and the problems in the same order."""
        if not problems:
            return Records.empty(events.topic, events.partition), []
        return dead_letters(events, problems, self.max_dead_letter_bytes), [problems[row] for row in sorted(problems)]

    def dead_letters_for(self, events: Records, problem: Problem) -> tuple[Records, list[Problem]]:
        """A dead letter for each event, all with the same problem."""
        return self.dead_letters(events, dict.fromkeys(range(len(events)), problem))

    def _outgoing(self, records: Records) -> Records:
        # If it kept its event's timestamp, the answer to an old event could expire as soon as it was written.
        now = np.full(len(records), round(time.time() * 1000))
        return replace(with_copied_headers(records, self._headers), timestamps=now)

    def _count_predictions(self, by_label: Counter[str | None], oldest_timestamp: int) -> None:
        self._stats.predictions.update(by_label)
        if oldest_timestamp > 0:
            self._stats.latencies.append(max(time.time() - oldest_timestamp / 1000, 0))

    def _count_dead_letters(self, letters: Records, problems: list[Problem]) -> None:
        rows_by_cause = defaultdict(list)
        for row, problem in enumerate(problems):
            rows_by_cause[problem.cause.value].append(row)
        recent = self._stats.recent_dead_letters
        for cause, rows in rows_by_cause.items():
            self._stats.dead_letters[cause] += len(rows)
            for row in rows[-RECENT_PER_CAUSE:]:
                source = f"{letters.topic}[{letters.partition}] at {letters.offsets[row]}"
                letter = RecentDeadLetter(time.time(), problems[row].problem, problems[row].remedy, source)
                recent[cause] = [*recent.get(cause, []), letter][-RECENT_PER_CAUSE:]


def _too_large(topic: str, max_bytes: int) -> Problem:
    return Problem(
        Cause.PAST_LIMIT,
        f'The prediction, with what it repeats of the event, is over the {max_bytes:,} bytes that "{topic}" takes.',
        "Shorten the key or the id, copy less with [output] include and headers, or raise max.message.bytes.",
    )


def _counted_under(answer: dict[str, Any]) -> str | None:
    """Its key in `Processed.by_label`."""
    return None if "reason" in answer else "" if "tenant" in answer else answer.get("label", "")
