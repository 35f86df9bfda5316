"""Ports for the servers that tests start. `make broker` imports this too, and has no pytest."""

import socket
from contextlib import ExitStack, suppress


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def two_free_ports_in_a_row():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first, suppress(OSError, OverflowError):
            port = first.getsockname()[1]
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port, port + 1
