"""The rules of a turn's transaction, on a service that copies the topic "in" to the topic "out"."""

import pytest
from kafka import errors

from streamnb.kafka.group import Group, Subscription
from streamnb.kafka.transactions.transactions import QUIET_COMMITS_EVERY, Transactions
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.kafka import KafkaSettings
from tests.kafka.fakes import TIMEOUT, FakeCluster

KAFKA = KafkaSettings(brokers=["127.0.0.1:1"], group="group", unlabelled=["in"], predictions="out")
EVENTS = [b"a", b"b", b"c"]


class Copier:
    def __init__(self):
        lifecycle = Lifecycle()
        self.stats, self.confirmed = lifecycle.stats, []
        self.group = Group(KAFKA, lifecycle, "replica", Subscription(["in"]))
        self.transactions = Transactions(KAFKA, lifecycle, "replica", self.group, ["out"])

    def take_turn(self, *, copying=True):
        with self.transactions.around(self.group.poll()) as turn:
            for fetched in turn.fetched if copying else ():
                turn.send("out", fetched.records)
                turn.after_commit.append(lambda records=fetched.records: self.confirmed.extend(records.offsets))
        return turn


@pytest.fixture
def cluster(monkeypatch):
    return FakeCluster(monkeypatch)


@pytest.fixture
def copier(cluster):
    """It has joined its group, and has three events waiting."""
    copier = Copier()
    assert copier.take_turn().rewound
    cluster.logs["in"] += EVENTS
    return copier


def test_output_and_offsets_commit_in_one_transaction_and_only_once(cluster, copier):
    copier.take_turn()
    cluster.clock.sleep(60)
    copier.take_turn()

    assert cluster.commits == [({"out": 3}, {"in": 3})]
    assert (cluster.logs["out"], copier.confirmed, copier.stats.commits) == (EVENTS, [0, 1, 2], 1)


@pytest.mark.parametrize("step", ["send", "offsets", "commit"])
@pytest.mark.parametrize("fault", [errors.KafkaConnectionError(), "hang"], ids=["fails", "hangs"])
def test_a_failed_step_commits_nothing_and_a_new_producer_does_the_turn_again(cluster, copier, step, fault):
    cluster.faults[step] = fault

    copier.take_turn()

    assert (cluster.commits, copier.confirmed, copier.stats.commits, copier.stats.aborts) == ([], [], 0, 1)
    assert [writer.closed for writer in cluster.writers] == [True, False]
    assert copier.take_turn().rewound
    for _ in EVENTS:  # after a timeout, turns start small
        copier.take_turn()
    assert (cluster.logs["out"], cluster.offsets["in"], copier.confirmed) == (EVENTS, 3, [0, 1, 2])


@pytest.mark.parametrize("fault", [errors.KafkaConnectionError(), "hang"], ids=["cut", "lost"])
def test_a_commit_whose_reply_never_comes_is_neither_counted_nor_done_again(cluster, copier, fault):
    cluster.faults["reply"] = fault

    turns = [copier.take_turn() for _ in range(3)]

    assert [turn.rewound for turn in turns] == [False, True, False]
    assert (cluster.logs["out"], copier.confirmed, copier.stats.commits) == (EVENTS, [], 0)
    assert [writer.closed for writer in cluster.writers] == [True, False]


def test_a_lost_connection_puts_the_last_commit_in_doubt_so_nothing_is_built_on_it(cluster, copier):
    copier.take_turn()
    cluster.logs["out"], cluster.offsets["in"] = [], 0  # the broker aborted it after all
    cluster.writers[0].lost_a_connection = True
    cluster.logs["in"].append(b"d")

    copier.take_turn()

    assert (cluster.logs["out"], copier.stats.commits) == ([], 1)
    assert [writer.closed for writer in cluster.writers] == [True, False]
    assert [partition.topic for partition in copier.take_turn().rolled_back] == ["in"]
    copier.take_turn()
    assert cluster.logs["out"] == [*EVENTS, b"d"]


def test_a_turn_whose_partition_moved_meanwhile_is_fenced_and_reading_goes_on_after_the_new_owner(cluster, copier):
    with copier.transactions.around(copier.group.poll()) as turn:
        turn.send("out", turn.fetched[0].records)
        cluster.generation, cluster.logs["out"], cluster.offsets["in"] = 2, EVENTS[:2], 2

    copier.take_turn()
    copier.take_turn()

    assert (cluster.logs["out"], copier.stats.aborts) == (EVENTS, 1)


def test_a_turn_whose_body_raises_commits_nothing(cluster, copier):
    with pytest.raises(ZeroDivisionError), copier.transactions.around(copier.group.poll()):
        raise ZeroDivisionError

    assert cluster.commits == []


def test_an_error_that_waiting_cannot_mend_is_raised_and_not_retried(cluster, copier):
    cluster.faults["offsets"] = errors.FencedInstanceIdError()

    with pytest.raises(errors.FencedInstanceIdError):
        copier.take_turn()

    assert (cluster.commits, len(cluster.writers)) == ([], 1)


def test_offsets_with_no_output_wait_for_a_later_commit(cluster, copier):
    copier.take_turn()
    cluster.logs["in"].append(b"skipped")

    copier.take_turn(copying=False)
    assert cluster.offsets["in"] == 3

    cluster.clock.sleep(QUIET_COMMITS_EVERY)
    copier.take_turn()
    assert cluster.commits[1:] == [({}, {"in": 4})]


def test_output_does_not_wait_however_recent_the_last_commit(cluster, copier):
    copier.take_turn()
    cluster.logs["in"].append(b"d")
    copier.take_turn()

    assert cluster.commits[1:] == [({"out": 1}, {"in": 4})]


def test_turns_that_time_out_shrink_until_they_fit_and_grow_again_when_commits_are_quick(cluster, copier):
    cluster.logs["in"] = [b"%d" % number for number in range(800)]
    cluster.seconds_per_record = TIMEOUT / 100

    for _ in range(5):  # 800 time out, a rewind, 200 time out, a rewind, 50 fit
        copier.take_turn()
    assert (cluster.commits, copier.stats.aborts) == ([({"out": 50}, {"in": 50})], 2)

    cluster.seconds_per_record = 0
    copier.take_turn()
    copier.take_turn()
    assert [outputs["out"] for outputs, _ in cluster.commits] == [50, 50, 700]
    assert cluster.logs["out"] == cluster.logs["in"]
