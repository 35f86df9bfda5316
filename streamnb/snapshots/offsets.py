"""A copy of the group's committed offsets, kept beside its snapshots, since Kafka forgets those of an idle group."""

from dataclasses import dataclass
from typing import NamedTuple

import structlog
from pydantic import TypeAdapter, ValidationError

from streamnb.snapshots.stores.store import Store

NAME = "offsets.json"


class Committed(NamedTuple):
    offset: int
    metadata: str  # names the topic's id


@dataclass(frozen=True, slots=True)
class SavedOffsets:
    """Both are by topic and partition. Any answer to an event past `committed` lies at or past `output_ends`."""

    committed: dict[str, dict[int, Committed]]
    output_ends: dict[str, dict[int, int]]
    is_final: bool = False  # the last replica saved it as it stopped, so there is no such answer


_ADAPTER = TypeAdapter(SavedOffsets)


def save_offsets(store: Store, offsets: SavedOffsets) -> None:
    store.write_bytes(NAME, _ADAPTER.dump_json(offsets))


def load_offsets(store: Store) -> SavedOffsets | None:
    content = store.read_bytes(NAME)
    try:
        return None if content is None else _ADAPTER.validate_json(content)
    except ValidationError:
        structlog.get_logger().warning("Passing over a damaged file", file=f"{store.location}/{NAME}")
        return None
