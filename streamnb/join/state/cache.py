"""One partition's join state on disk, in RocksDB, with indexes by time. It is only a cache of the changelog.

It takes committed changes only, each batch whole and with its checkpoint. So it needs no write-ahead log: a crash takes
it back to an earlier checkpoint, and the changelog brings it forward again.
"""

import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import structlog
from msgspec import msgpack
from rocksdict import (
    BlockBasedIndexType,
    BlockBasedOptions,
    Cache,
    DBCompactionStyle,
    DBCompressionType,
    Options,
    Rdict,
    WriteOptions,
)
from rocksdict import WriteBatch as Batch

from streamnb.errors import StreamNBError
from streamnb.join.messages import JoinState, decode_state, encode
from streamnb.join.rules import JoinRules

# A key's first byte says what it is. An index's keys go on with a time, and then an id.
CHECKPOINT, WAITING, STATE, BY_ARRIVAL, UNLABELLED = b"c", b"d", b"e", b"s", b"u"
TIME_BYTES = 8

# The process's memory for reading and for writing, however many entries there are. A flush may double the second.
READ_BYTES, WRITE_BYTES = 128 << 20, 96 << 20

log = structlog.get_logger()


class Checkpoint(NamedTuple):
    """The cache holds every change below `offset`, and perhaps some beyond it."""

    changelog: str | None  # the topic's id
    offset: int
    time: float  # when that was the changelog's end

    def can_catch_up_to(self, end: "Checkpoint", start: int, trusted_for: float) -> bool:
        """Whether a changelog that runs from `start` to `end` still has all that this cache lacks."""
        return (
            self.changelog == end.changelog
            and start <= self.offset <= end.offset
            and end.time - self.time < trusted_for
        )


class Waiting(NamedTuple):
    """How many of a partition's ids have only one half. It is stored with every batch, so nothing is ever scanned."""

    events: int = 0  # for a label
    labels: int = 0  # for an event


class StateCache:
    def __init__(self, folder: Path, rules: JoinRules, partitions: int = 1) -> None:
        self._folder, self._rules, self._options = folder, rules, _options(partitions)
        self.waiting = Waiting()
        try:
            self._open()
        except Exception as error:  # rocksdict raises nothing narrower
            log.warning("A cache cannot be opened, so it is built again", folder=str(folder), cause=str(error))
            self._start_afresh()

    def read_checkpoint(self) -> Checkpoint | None:
        """None if the cache is new, was indexed for other rules, or is from a version that did not count what waits."""
        with self._translate_errors():
            stored = self._db.get(WAITING) and self._db.get(CHECKPOINT)
        checkpoint, has_default = msgpack.decode(stored, type=tuple[Checkpoint, bool]) if stored else (None, None)
        return checkpoint if has_default == bool(self._rules.default_label) else None

    def get(self, ids: Collection[bytes]) -> dict[bytes, JoinState | None]:
        with self._translate_errors():
            found = self._db.get([STATE + id for id in ids])
        return {id: stored and decode_state(stored) for id, stored in zip(ids, found, strict=True)}

    def due(self, watermark: int) -> Iterator[bytes]:
        """The ids that are old enough to expire, or to take the default label."""
        for index, wait in ((UNLABELLED, self._rules.default_after), (BY_ARRIVAL, self._rules.keep)):
            end = _index_key(index, max(watermark - wait + 1, 0))
            with self._translate_errors():
                keys = self._db.keys(from_key=self._floors[index])
                key = self._floors[index] = min(next(keys, UNLABELLED + b"\xff"), index + b"\xff")
            while key < end:
                yield key[len(index) + TIME_BYTES :]
                key = next(keys, end)

    def apply(
        self,
        changes: Mapping[bytes, JoinState | None],
        before: Mapping[bytes, JoinState | None],
        checkpoint: Checkpoint | None = None,
    ) -> None:
        """`before` is what `get` gave for the same ids."""
        batch, floors = Batch(raw_mode=True), self._floors
        events, labels = self.waiting
        for id, state in changes.items():
            old, new = self._index_keys(id, was := before[id]), self._index_keys(id, state)
            for key in old:
                if key not in new:
                    batch.delete(key)
            for key in new:
                if key not in old:
                    batch.put(key, b"")
                    if key < floors[key[:1]]:
                        floors[key[:1]] = key
            if was:
                events, labels = events - was.waits_for_label, labels - was.waits_for_event
            if state:
                events, labels = events + state.waits_for_label, labels + state.waits_for_event
                batch.put(STATE + id, encode(state))
            elif was:
                batch.delete(STATE + id)
        self.waiting = Waiting(events, labels)
        batch.put(WAITING, encode(self.waiting))
        if checkpoint:
            batch.put(CHECKPOINT, encode((checkpoint, bool(self._rules.default_label))))
        unlogged = WriteOptions()
        unlogged.disable_wal = True  # type: ignore[assignment, method-assign]
        with self._translate_errors():
            self._db.write(batch, unlogged)

    def clear(self) -> None:
        self.close()
        self._start_afresh()

    def close(self) -> None:
        with suppress(Exception):  # what could not be flushed is still in the changelog
            self._db.close()

    def _open(self) -> None:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds users' words
        # Unless the column family is named, rocksdict reopens it with no Bloom filter, and a small cache of its own.
        self._db: Any = Rdict(str(self._folder), self._options, column_families={"default": self._options})
        self.waiting = msgpack.decode(stored, type=Waiting) if (stored := self._db.get(WAITING)) else Waiting()
        # No key of an index is below its floor. Seeking from the index's start would step over every deleted key.
        self._floors = {index: index for index in (BY_ARRIVAL, UNLABELLED)}

    def _start_afresh(self) -> None:
        with self._translate_errors():
            if self._folder.exists():
                shutil.rmtree(self._folder)
            self._open()

    def _index_keys(self, id: bytes, state: JoinState | None) -> tuple[bytes, ...]:
        if state is None:
            return ()
        arrival = _index_key(BY_ARRIVAL, state.arrived) + id
        if self._rules.default_label and (since := state.unlabelled_since) is not None:
            return arrival, _index_key(UNLABELLED, since) + id
        return (arrival,)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise StreamNBError(
                f"The join's cache in {self._folder} cannot be used: {error}.",
                "Set [join] cache to a folder that can be written and has room. Deleting the old one loses nothing.",
            ) from None


def _index_key(index: bytes, time: int) -> bytes:
    return index + time.to_bytes(TIME_BYTES)


@cache
def _options(partitions: int) -> Options:
    """Filters and indexes are cut into blocks and cached like data, or they would grow with the entries."""
    table = BlockBasedOptions()
    table.set_block_cache(Cache(READ_BYTES))
    table.set_bloom_filter(10, False)
    table.set_cache_index_and_filter_blocks(True)
    table.set_index_type(BlockBasedIndexType.two_level_index_search())
    table.set_partition_filters(True)
    options = Options(raw_mode=True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(DBCompressionType.lz4())
    options.set_compaction_style(DBCompactionStyle.universal())  # ids are random, so levels would rewrite far more
    options.set_write_buffer_size(WRITE_BYTES // max(partitions, 2))
    options.set_memtable_whole_key_filtering(True)
    options.set_memtable_prefix_bloom_ratio(0.02)
    options.set_max_open_files(max(512 // partitions, 20))
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(1 << 20)
    return options
