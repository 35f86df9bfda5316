"""A snapshot's file name, which holds all that replicas need to agree on."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Self

NAME = re.compile(
    r"(\d{6,})-(\d{12,})-(\d{8}T\d{6}Z)-(\d+)-([\w.-]+?)(?:\.settings-([0-9a-f]{8}))?\.safetensors", re.ASCII
)


@dataclass(frozen=True, slots=True, order=True)
class Entry:
    """What a file's name says. The greatest entry is the newest, whatever the writers' clocks say."""

    generation: int
    position: int  # offsets read up to this snapshot; it never falls, even if a topic is re-created
    time: datetime
    learned: int
    writer: str
    fingerprint: str = ""  # of the writer's settings; format version 1 has none
    size: int = 0

    @classmethod
    def parse(cls, name: str, size: int) -> Self | None:
        if match := NAME.fullmatch(name):
            with suppress(ValueError):
                time = datetime.fromisoformat(match[3])
                return cls(int(match[1]), int(match[2]), time, int(match[4]), match[5], match[6] or "", size)
        return None

    @property
    def id(self) -> str:
        """What a user types. Replicas that have read equally far share it."""
        return f"{self.generation}-{self.position}"

    @property
    def name(self) -> str:
        stamp, settings = f"{self.time:%Y%m%dT%H%M%SZ}", self.fingerprint and f".settings-{self.fingerprint}"
        return f"{self.generation:06}-{self.position:012}-{stamp}-{self.learned}-{self.writer}{settings}.safetensors"


def current(entries: list[Entry]) -> list[Entry]:
    """Those of the newest generation. Falling back to an older one would undo a rollback."""
    return [entry for entry in entries if entry.generation == entries[0].generation]
