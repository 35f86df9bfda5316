"""One snapshot as one file: safetensors arrays, a JSON document, and a checksum over both.

docs/snapshots.md describes the layout. Nothing in a file is ever executed.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from streamnb.errors import StreamNBError
from streamnb.model.migration import from_version_1
from streamnb.model.state import State
from streamnb.snapshots.progress import Generation, Progress

VERSION = 2
PARTIAL = ".partial-"

_PROGRESS = TypeAdapter(Progress)
_GENERATION = TypeAdapter(Generation)


@dataclass(frozen=True, slots=True)
class Snapshot:
    state: State
    progress: Progress = field(default_factory=Progress)
    generation: Generation = field(default_factory=Generation)


class Damaged(StreamNBError):
    def __init__(self, name: str, why: str) -> None:
        super().__init__(
            f"{name} is damaged, or is not a streamnb snapshot: {why}.", "Use an earlier snapshot, or another copy."
        )


class TooNew(StreamNBError):
    """Falling back from such a file would throw good state away, so it is not treated as damage."""


def write(path: Path, snapshot: Snapshot) -> None:
    """Write a file that only its owner can read. After any crash it is either whole or as it was before."""
    document = json.dumps(
        {
            "version": VERSION,
            "model": snapshot.state.meta,
            "progress": _PROGRESS.dump_python(snapshot.progress, mode="json"),
            "generation": _GENERATION.dump_python(snapshot.generation, mode="json"),
        }
    )
    # safetensors reads an array's memory in order, whatever its strides say.
    arrays = {name: np.require(array, requirements="C") for name, array in snapshot.state.arrays.items()}
    with written_aside(path) as aside:
        try:
            save_file(arrays, aside, {"streamnb": document, "sha256": _checksum(document, arrays)})
        except SafetensorError as error:  # its word for a full disk, too
            raise OSError(str(error)) from None


def read(path: Path, name: str | None = None) -> Snapshot:
    """Raises Damaged, TooNew, or OSError for a file that cannot be opened. Errors call the file `name`."""
    name = name or str(path)
    path.open("rb").close()  # safetensors reports every failure to open as a missing file
    try:
        # With mmap, a disk error or a file truncated meanwhile would kill the process.
        with safe_open(path, "np", backend="pread") as file:
            metadata, arrays = file.metadata() or {}, file.get_tensors()
    except (SafetensorError, TypeError) as error:  # TypeError: a dtype that numpy lacks
        raise Damaged(name, "it is cut short or its header is broken") from error
    # The checksum comes first, or one flipped bit could pass for a newer version.
    if metadata.get("sha256") != _checksum(metadata.get("streamnb", ""), arrays):
        raise Damaged(name, "its checksum does not match")
    document = json.loads(metadata["streamnb"])
    if document["version"] > VERSION:
        raise TooNew(
            f"{name} has format version {document['version']}, and this streamnb reads up to version {VERSION}.",
            "Upgrade streamnb, or return to an older snapshot with `streamnb snapshots rollback --to SNAPSHOT`.",
        )
    progress = _PROGRESS.validate_python(document["progress"])
    state = State(document["model"], arrays)
    if document["version"] == 1:
        state = from_version_1(state)
    return Snapshot(state, progress, _GENERATION.validate_python(document["generation"]))


def _checksum(document: str, arrays: dict[str, NDArray[Any]]) -> str:
    """Every version of the format keeps this definition."""
    digest = hashlib.sha256(document.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"\n{name} {array.dtype.name} {list(array.shape)}\n".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    # A private folder, because safetensors makes temporary files of its own and chooses their mode.
    with TemporaryDirectory(prefix=PARTIAL, dir=path.parent) as folder:
        aside = Path(folder, "snapshot")
        yield aside
        aside.chmod(0o600)
        _sync(aside)
        aside.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
