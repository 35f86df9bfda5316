"""A link on which a whole turn's output, or a whole fetch, cannot be sent within its timeout."""

import time
from types import SimpleNamespace

import pytest

from streamnb.kafka.internals.frames import FrameReader
from streamnb.kafka.internals.writer import Writer
from tests.broker.test_batch_path import by_batches
from tests.broker.test_join import DEFAULT, Joining, expect

SETTINGS = {"kafka.client.transaction_timeout_ms": 1000}


@pytest.fixture
def link(monkeypatch):
    """Holds back each batch's acknowledgement until the link would have carried it."""
    link, begin, send = SimpleNamespace(records_a_second=1000), Writer.begin, Writer.send

    def begin_idle(writer):
        writer.busy_until = time.monotonic()
        begin(writer)

    def send_slowly(writer, partition, encoded):
        done = send(writer, partition, encoded)
        arrives = writer.busy_until = writer.busy_until + encoded.records / link.records_a_second

        def wait(seconds):
            time.sleep(max(min(arrives - time.monotonic(), seconds), 0))
            return time.monotonic() >= arrives and done(seconds)

        return wait

    monkeypatch.setattr(Writer, "begin", begin_idle)
    monkeypatch.setattr(Writer, "send", send_slowly)
    return link


def test_turns_shrink_until_they_fit_and_grow_again_when_the_link_is_quick(deploy, link):
    site = deploy(settings=SETTINGS)
    site.teach(10)
    site.ask(3000)
    stats = site.embed().stats
    site.answered(3000)
    assert stats.aborts

    link.records_a_second, commits = 1e9, stats.commits
    site.ask(20_000)
    site.finish()
    assert stats.commits - commits < 20  # turns that fitted the slow link would take 27 or more


def test_a_join_gives_no_default_to_an_event_whose_label_did_not_fit_in_the_turn(deploy, link):
    join, ids = Joining(deploy(settings=SETTINGS), DEFAULT), list(map(str, range(1000)))
    join.send(*ids)
    join.send_feedback("spam", *reversed(ids))
    running = join.embed()
    assert join.emitted(1000) == expect(ids, (None, "spam"))
    assert running.stats.aborts


def test_fetches_shrink_until_they_arrive_in_time(cluster, monkeypatch):
    class Narrow:
        """A socket that gives about a megabyte a second."""

        def __init__(self, connection):
            self.connection, self.ready_at = connection, 0.0

        def recv_into(self, buffer):
            if time.monotonic() < self.ready_at:
                time.sleep(0.002)
                raise BlockingIOError
            received = self.connection.recv_into(buffer[: 1 << 16])
            self.ready_at = time.monotonic() + received / 1e6
            return received

    start = FrameReader.__init__
    monkeypatch.setattr(FrameReader, "__init__", lambda self, socket, most: start(self, Narrow(socket), most))
    topic = cluster.create()
    cluster.write(topic, [b"x" * 10_000] * 350, cluster.producer(batch_size=50_000))
    assert len(by_batches(cluster, topic, request_timeout_ms=2000)) == 350
