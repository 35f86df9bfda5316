"""Ports for the servers that tests start. `make broker` imports this too, and has no pytest."""

import socket
from contextlib import ExitStack


def free_ports(count):
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
