"""Dead letters for the bad labels that the learner met, kept so that their partition need not be read twice.

Every replica meets them, and only the partition's owner sends them. They are complete from a known offset on; an owner
whose committed offset lies before that reads the difference itself.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

from kafka import TopicPartition

from streamnb.errors import Problem
from streamnb.records import Column, Records

MAX_BYTES = 16 << 20
BYTES_EACH = 1000  # an estimate for a problem, and for the arrays around its dead letter


class PendingDeadLetters:
    def __init__(self) -> None:
        self._complete_from: dict[TopicPartition, int] = {}
        self._letters: dict[TopicPartition, deque[tuple[Records, list[Problem]]]] = defaultdict(deque)
        self._bytes = self._max_bytes = 0

    def begin(self, partition: TopicPartition, offset: int) -> None:
        """The label consumer reads on from here, and nothing is known of what lies before."""
        while self._letters[partition]:
            self._drop_oldest(partition)
        self._complete_from[partition] = offset

    def add(self, letters: Records, problems: list[Problem]) -> None:
        if not len(letters):
            return
        letters = replace(letters, keys=_copied(letters.keys), headers=_copied(letters.headers))
        self._letters[TopicPartition(letters.topic, letters.partition)].append((letters, problems))
        self._bytes += _size(letters)
        while self._bytes > MAX_BYTES:
            self._drop_oldest(max(self._letters, key=lambda partition: len(self._letters[partition])))

    def set_size_limit(self, max_bytes: int) -> None:
        """Forget the dead letters that were cut to a larger size than their topic now takes."""
        if max_bytes < self._max_bytes:
            for partition in self._letters:
                while self._letters[partition]:
                    self._drop_oldest(partition)
        self._max_bytes = max_bytes

    def cover(self, partition: TopicPartition, offset: int) -> bool:
        """Whether every bad event from this offset on, as far as the learner has read, has its dead letter here."""
        return partition in self._complete_from and offset >= self._complete_from[partition]

    def since(self, partition: TopicPartition, offset: int) -> Iterator[tuple[Records, list[Problem]]]:
        """The dead letters from this offset on. Earlier ones have been reported, and are forgotten."""
        kept = self._letters[partition]
        while kept and kept[0][0].offsets[-1] < offset:
            self._drop_oldest(partition)
        for letters, problems in kept:
            wanted = letters.offsets >= offset
            yield letters.take(wanted), list(compress(problems, wanted))

    def _drop_oldest(self, partition: TopicPartition) -> None:
        letters, _ = self._letters[partition].popleft()
        self._bytes -= _size(letters)
        self._complete_from[partition] = max(self._complete_from[partition], int(letters.offsets[-1]) + 1)


def _copied(column: Column) -> Column:
    """A few keys would otherwise keep their whole fetch in memory."""
    return Column.of([column[row] for row in range(len(column))])


def _size(letters: Records) -> int:
    return BYTES_EACH * len(letters) + sum(len(c.data) for c in (letters.keys, letters.values, letters.headers))
