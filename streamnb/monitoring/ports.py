"""Chooses the monitoring port, so that `run` and `join` can share one settings file on one machine.

A process holds a lock on a file named after its command, group and address for as long as it listens there. So one that
finds its port taken can tell the group's other command from a second replica or a stranger.
"""

import errno
import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from socketserver import BaseServer
from typing import TypeVar

import structlog

from streamnb.errors import StreamNBError
from streamnb.monitoring.role import Role
from streamnb.settings.monitoring import MonitoringSettings

LAST_PORT = 65535

S = TypeVar("S", bound=BaseServer)

log = structlog.get_logger()


@contextmanager
def listening(address: tuple[str, int], role: Role, bind: Callable[[str, int], S]) -> Iterator[S]:
    """The server that `bind` makes on the address, or on another port where that is allowed."""
    host, wanted = address
    for port in _candidates(address, role):
        with ExitStack() as held:
            # The lock comes first, so that a process that loses the race for the port always finds it.
            if port and port == wanted:
                with suppress(OSError):  # without it, the other command reports a taken port
                    fcntl.flock(held.enter_context(_lock_file(role.command, role.group, address)), fcntl.LOCK_SH)
            try:
                server = held.enter_context(bind(host, port))
            except OSError as error:
                problem = f"Cannot serve monitoring on port {port} of {host}: {error.strerror}."
                if error.errno == errno.EADDRINUSE:
                    continue
                break
            yield server
            return
    raise StreamNBError(problem, 'Set [monitoring] listen to a free port on an address of this machine, or to "off".')


def _candidates(address: tuple[str, int], role: Role) -> Iterator[int]:
    """Each port is asked for only once the one before it was found taken."""
    port, other = address[1], "join" if role.command == "run" else "run"
    yield port
    if port < LAST_PORT and _is_locked(other, role.group, address):
        log.info(f"`streamnb {other}` has the monitoring port, so the next is used", port=port + 1)
        yield port + 1
    # A chosen address has probes pointed at it, so moving further would hide the process. The default has none.
    if address == MonitoringSettings().address:
        log.warning("The default monitoring port is taken, so another is used", port=port)
        yield 0


def _is_locked(command: str, group: str, address: tuple[str, int]) -> bool:
    try:
        with _lock_file(command, group, address) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


@contextmanager
def _lock_file(command: str, group: str, address: tuple[str, int]) -> Iterator[int]:
    key = hashlib.sha256(f"{command}/{group}/{address}".encode()).hexdigest()[:24]
    path = Path(tempfile.gettempdir(), f"streamnb-port-{key}.lock")
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
