import socket

import pytest
from kafka.errors import InvalidReceiveError

from streamnb.kafka.internals.frames import Frame, FrameReader


@pytest.fixture
def ends():
    broker, client = socket.socketpair()
    client.setblocking(False)
    with broker, client:
        yield broker, FrameReader(client, max_bytes=1 << 20)


def framed(*replies):
    return b"".join(len(reply).to_bytes(4) + reply for reply in replies)


def received(reader):
    return [frame.read(1) + bytes(frame.read()) for frame in map(Frame, reader.read())]


def test_replies_cut_at_any_byte_come_out_whole(ends):
    broker, reader = ends
    replies = [b"first", b"x", b"the third"]
    for cut in range(len(framed(*replies))):
        broker.sendall(framed(*replies)[:cut])
        early = received(reader)
        broker.sendall(framed(*replies)[cut:])
        assert early + received(reader) == replies


def test_a_reply_larger_than_the_buffer_comes_out_whole(ends):
    broker, reader = ends
    replies, found = [b"a", bytes(range(256)) * 2000, b"z"], []
    for at in range(0, len(framed(*replies)), 30_000):
        broker.sendall(framed(*replies)[at : at + 30_000])
        found += received(reader)
    assert found == replies


def test_the_last_reply_is_read_before_the_hang_up(ends):
    broker, reader = ends
    broker.sendall(framed(b"wrong password"))
    broker.close()
    assert received(reader) == [b"wrong password"]
    with pytest.raises(ConnectionResetError):
        received(reader)


def test_what_is_not_kafka_is_refused_before_memory_is_taken_for_it(ends):
    broker, reader = ends
    broker.sendall(b"HTTP/1.1 400 Bad Request")
    with pytest.raises(InvalidReceiveError):
        received(reader)
