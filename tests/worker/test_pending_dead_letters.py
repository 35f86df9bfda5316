import numpy as np
from kafka import TopicPartition

from streamnb.records import Column, Records
from streamnb.worker import pending_dead_letters as module
from streamnb.worker.pending_dead_letters import PendingDeadLetters

PARTITION = TopicPartition("t", 0)


def pending_with(*batches):
    pending = PendingDeadLetters()
    pending.begin(PARTITION, 10)
    pending.set_size_limit(1000)
    for offsets in batches:
        column = Column.of([b"x"] * len(offsets))
        pending.add(Records("t", 0, np.array(offsets), np.array(offsets), column, column, column), offsets)
    return pending


def test_they_cover_a_partition_only_from_where_the_label_consumer_began():
    pending = pending_with([12, 15], [20])
    assert [pending.cover(PARTITION, offset) for offset in (9, 10)] == [False, True]
    assert not pending.cover(TopicPartition("t", 1), 10)
    reported = [(letters.offsets.tolist(), problems) for letters, problems in pending.since(PARTITION, 13)]
    assert reported == [([15], [15]), ([20], [20])]


def test_what_was_reported_is_forgotten_and_no_longer_covered():
    pending = pending_with([12, 15], [20])
    assert len(list(pending.since(PARTITION, 16))) == 1
    assert [pending.cover(PARTITION, offset) for offset in (15, 16)] == [False, True]


def test_past_the_memory_bound_the_oldest_are_forgotten(monkeypatch):
    monkeypatch.setattr(module, "MAX_BYTES", 2500)
    pending = pending_with([12], [15], [20])
    assert [pending.cover(PARTITION, offset) for offset in (12, 13)] == [False, True]


def test_dead_letters_cut_for_a_larger_limit_are_forgotten():
    pending = pending_with([12])
    pending.set_size_limit(500)
    assert not pending.cover(PARTITION, 12)
