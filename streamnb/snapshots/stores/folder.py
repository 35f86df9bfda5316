"""Snapshots in a local or mounted folder. Each file is written aside and renamed, so none is ever seen in part."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamnb.snapshots import format
from streamnb.snapshots.format import Snapshot
from streamnb.snapshots.stores.leftovers import remove_leftovers
from streamnb.snapshots.stores.store import SnapshotDeleted, StoreUnavailable


class Folder:
    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self._path = path

    def sizes(self) -> dict[str, int]:
        sizes = {}
        with self._translate_errors("list"), suppress(FileNotFoundError):  # the first write makes the folder
            for path in self._path.iterdir():
                with suppress(FileNotFoundError):
                    sizes[path.name] = path.stat().st_size
        return sizes

    def read(self, name: str) -> Snapshot:
        with self._translate_errors("read"):
            try:
                return format.read(self._path / name, f"Snapshot {name}")
            except FileNotFoundError:
                raise SnapshotDeleted(name) from None

    def write(self, name: str, snapshot: Snapshot) -> None:
        with self._translate_errors("write"):
            format.write(self._prepared(name), snapshot)

    def read_bytes(self, name: str) -> bytes | None:
        with self._translate_errors("read"), suppress(FileNotFoundError):
            return (self._path / name).read_bytes()
        return None

    def write_bytes(self, name: str, content: bytes) -> None:
        with self._translate_errors("write"), format.written_aside(self._prepared(name)) as aside:
            aside.write_bytes(content)

    def delete(self, name: str) -> None:
        with self._translate_errors("delete"):
            (self._path / name).unlink(missing_ok=True)

    def _prepared(self, name: str) -> Path:
        self._path.mkdir(0o700, parents=True, exist_ok=True)
        remove_leftovers(self._path, format.PARTIAL)
        return self._path / name

    @contextmanager
    def _translate_errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreUnavailable(
                f"Cannot {verb} snapshots in {self.location}: {error.strerror or error}.",
                "Check that [snapshots] location is a folder that this user owns, on a disk with free space.",
            ) from None
