import numpy as np
from kafka import TopicPartition

from streamnb.kafka import findings as module
from streamnb.kafka.findings import Findings
from streamnb.records import Column, Records

PARTITION = TopicPartition("t", 0)


def found(*batches):
    findings = Findings()
    findings.begin(PARTITION, 10)
    findings.fit(1000)
    for offsets in batches:
        column = Column.of([b"x"] * len(offsets))
        findings.add(Records("t", 0, np.array(offsets), np.array(offsets), column, column, column), offsets)
    return findings


def test_findings_stand_in_only_from_where_the_follower_began():
    findings = found([12, 15], [20])
    assert [findings.cover(PARTITION, offset) for offset in (9, 10)] == [False, True]
    assert not findings.cover(TopicPartition("t", 1), 10)
    reported = [(letters.offsets.tolist(), problems) for letters, problems in findings.since(PARTITION, 13)]
    assert reported == [([15], [15]), ([20], [20])]


def test_what_was_reported_is_forgotten_and_no_longer_covered():
    findings = found([12, 15], [20])
    assert len(list(findings.since(PARTITION, 16))) == 1
    assert [findings.cover(PARTITION, offset) for offset in (15, 16)] == [False, True]


def test_past_the_memory_bound_the_oldest_are_forgotten(monkeypatch):
    monkeypatch.setattr(module, "MAX_BYTES", 2500)
    findings = found([12], [15], [20])
    assert [findings.cover(PARTITION, offset) for offset in (12, 13)] == [False, True]


def test_dead_letters_cut_for_a_larger_limit_are_forgotten():
    findings = found([12])
    findings.fit(500)
    assert not findings.cover(PARTITION, 12)
