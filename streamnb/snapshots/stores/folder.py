"""Where snapshot files live: a folder, or a prefix in an S3 bucket. A store that cannot answer is never empty."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from streamnb.errors import StreamNBError
from streamnb.snapshots import format
from streamnb.snapshots.format import Snapshot

ABANDONED_AFTER = 3600  # seconds; a younger partial file may be a sibling's write in progress


class StoreUnavailable(StreamNBError):
    """The store cannot be listed, read or written just now."""


class Vanished(StoreUnavailable):
    """A file was listed and is gone: a sibling's retention took it."""

    def __init__(self, name: str) -> None:
        super().__init__(f"Snapshot {name} was deleted before it could be read.", "Try again.")


class Store(Protocol):
    location: str

    def sizes(self) -> dict[str, int]:
        """The bytes in each file, by name."""

    def read(self, name: str) -> Snapshot: ...

    def write(self, name: str, snapshot: Snapshot) -> None: ...

    def read_bytes(self, name: str) -> bytes | None:
        """A small file that is no snapshot, or None if there is none."""

    def write_bytes(self, name: str, content: bytes) -> None: ...

    def delete(self, name: str) -> None: ...


def sweep(folder: Path, prefix: str) -> None:
    """Remove the temporary folders that killed processes left behind."""
    for partial in folder.glob(f"{prefix}*"):
        with suppress(FileNotFoundError):
            if partial.stat().st_mtime < time.time() - ABANDONED_AFTER:
                shutil.rmtree(partial, ignore_errors=True)


class Folder:
    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._path = path

    def sizes(self) -> dict[str, int]:
        sizes = {}
        with self._explained("list"), suppress(FileNotFoundError):  # the first write makes the folder
            for path in self._path.iterdir():
                with suppress(FileNotFoundError):
                    sizes[path.name] = path.stat().st_size
        return sizes

    def read(self, name: str) -> Snapshot:
        with self._explained("read"):
            try:
                return format.read(self._path / name, f"Snapshot {name}")
            except FileNotFoundError:
                raise Vanished(name) from None

    def write(self, name: str, snapshot: Snapshot) -> None:
        with self._explained("write"):
            format.write(self._prepared(name), snapshot)

    def read_bytes(self, name: str) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError):
            return (self._path / name).read_bytes()
        return None

    def write_bytes(self, name: str, content: bytes) -> None:
        with self._explained("write"), format.written_aside(self._prepared(name)) as aside:
            aside.write_bytes(content)

    def delete(self, name: str) -> None:
        with self._explained("delete"):
            (self._path / name).unlink(missing_ok=True)

    def _prepared(self, name: str) -> Path:
        self._path.mkdir(0o700, parents=True, exist_ok=True)
        sweep(self._path, format.PARTIAL)
        return self._path / name

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreUnavailable(
                f"Cannot {verb} snapshots in {self.location}: {error.strerror or error}.",
                "Check that [snapshots] location is a folder that this user owns, on a disk with free space.",
            ) from None
