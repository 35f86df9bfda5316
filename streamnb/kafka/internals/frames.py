"""Reads a broker's replies into one buffer. The client's own reader takes 4 KiB a call, and copies it often."""

import socket
import ssl
from collections.abc import Iterator

from kafka.errors import InvalidReceiveError


class Frame:
    """One reply, read as a file. The client reads its header a few bytes at a time, then the rest at once."""

    def __init__(self, view: memoryview) -> None:
        self._view, self._at = view, 0

    def read(self, size: int | None = None) -> bytes | memoryview:
        start, self._at = self._at, len(self._view) if size is None else self._at + size
        return self._view[start:] if size is None else bytes(self._view[start : self._at])

    def seek(self, at: int) -> None:
        self._at = at


class FrameReader:
    def __init__(self, connection: socket.socket, max_bytes: int) -> None:
        self._connection, self._max_bytes = connection, max_bytes
        self._buffer, self._filled = memoryview(bytearray(1 << 16)), 0

    def read(self) -> Iterator[memoryview]:
        """The replies that are complete without waiting. Each is valid until the next is asked for."""
        replied = False
        while True:
            try:
                received = self._connection.recv_into(self._buffer[self._filled :])
            except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                return
            if not received:
                if replied:
                    return  # the last reply may say why; the next read finds the connection closed again
                raise ConnectionResetError("the broker closed the connection")
            self._filled += received
            while self._filled >= (end := self._frame_end()):
                yield self._buffer[4:end]
                replied, self._filled = True, self._filled - end
                self._buffer[: self._filled] = self._buffer[end : end + self._filled]
            if end > len(self._buffer):
                larger = memoryview(bytearray(end + end // 4))
                larger[: self._filled] = self._buffer[: self._filled]
                self._buffer = larger

    def _frame_end(self) -> int:
        size = int.from_bytes(self._buffer[:4]) if self._filled >= 4 else 0
        if size > self._max_bytes:
            raise InvalidReceiveError(f"a reply of {size} bytes")
        return 4 + size
