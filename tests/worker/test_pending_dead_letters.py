import numpy as np
from kafka import TopicPartition

from streamnb.records import Column, Records
from streamnb.worker import pending_dead_letters as module
from streamnb.worker.pending_dead_letters import PendingDeadLetters

PARTITION = TopicPartition("t", 0)


def found(*batches):
    pending_dead_letters = PendingDeadLetters()
    pending_dead_letters.begin(PARTITION, 10)
    pending_dead_letters.set_size_limit(1000)
    for offsets in batches:
        column = Column.of([b"x"] * len(offsets))
        pending_dead_letters.add(Records("t", 0, np.array(offsets), np.array(offsets), column, column, column), offsets)
    return pending_dead_letters


def test_findings_stand_in_only_from_where_the_follower_began():
    pending_dead_letters = found([12, 15], [20])
    assert [pending_dead_letters.cover(PARTITION, offset) for offset in (9, 10)] == [False, True]
    assert not pending_dead_letters.cover(TopicPartition("t", 1), 10)
    reported = [(letters.offsets.tolist(), problems) for letters, problems in pending_dead_letters.since(PARTITION, 13)]
    assert reported == [([15], [15]), ([20], [20])]


def test_what_was_reported_is_forgotten_and_no_longer_covered():
    pending_dead_letters = found([12, 15], [20])
    assert len(list(pending_dead_letters.since(PARTITION, 16))) == 1
    assert [pending_dead_letters.cover(PARTITION, offset) for offset in (15, 16)] == [False, True]


def test_past_the_memory_bound_the_oldest_are_forgotten(monkeypatch):
    monkeypatch.setattr(module, "MAX_BYTES", 2500)
    pending_dead_letters = found([12], [15], [20])
    assert [pending_dead_letters.cover(PARTITION, offset) for offset in (12, 13)] == [False, True]


def test_dead_letters_cut_for_a_larger_limit_are_forgotten():
    pending_dead_letters = found([12])
    pending_dead_letters.set_size_limit(500)
    assert not pending_dead_letters.cover(PARTITION, 12)
