"""What the rest of streamnb may ask of a snapshot store. One that cannot answer raises, and never looks empty."""

from typing import Protocol

from streamnb.errors import StreamNBError
from streamnb.snapshots.format import Snapshot


class StoreUnavailable(StreamNBError):
    """The store cannot be listed, read or written just now."""


class SnapshotDeleted(StoreUnavailable):
    """A file was listed, but another replica's retention has deleted it since."""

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
