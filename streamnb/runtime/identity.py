"""Names a replica: differently from all others, but the same after a restart, so it regains its partitions at once."""

import fcntl
import hashlib
import itertools
import os
import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamnb.errors import StreamNBError


@contextmanager
def replica_name(group: str, wanted: str | None) -> Iterator[str]:
    """`wanted` or the host's name, numbered if another process on this machine holds the lock on it."""
    base = wanted or re.sub(r"[^A-Za-z0-9._-]", "-", socket.gethostname())[:200] or "replica"
    for number in itertools.count(1):
        name = base if number == 1 else f"{base}.{number}"
        if (lock := _lock(hashlib.sha256(f"{group}/{name}".encode()).hexdigest()[:24])) is not None:
            break
    assert lock is not None
    try:
        yield name
    finally:
        os.close(lock)


def _lock(key: str) -> int | None:
    path = None
    try:
        path = Path(tempfile.gettempdir(), f"streamnb-{key}.lock")
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        if path and os.path.lexists(path):
            return None  # the file is another user's
        raise StreamNBError(
            f"The lock that tells replicas on this machine apart cannot be made: {error}.",
            "Set TMPDIR to a folder that can be written.",
        ) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
