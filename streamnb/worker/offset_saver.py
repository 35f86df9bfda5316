"""Copies the group's committed offsets to the snapshot store, in the background. `resuming.py` reads them."""

import threading
import time
from collections import defaultdict
from typing import Any

import structlog
from kafka import errors

from streamnb.errors import StreamNBError
from streamnb.kafka import apis, clients, topics
from streamnb.kafka.offsets import partitions_of, stable_ends
from streamnb.settings.kafka import KafkaSettings
from streamnb.snapshots.offsets import Committed, SavedOffsets, save_offsets
from streamnb.snapshots.stores.store import Store
from streamnb.stats import Stats

MARKERS_WITHIN = 0.1  # seconds by which a transaction's markers may reach its partitions apart
MIN_INTERVAL, CLOSE_WITHIN = 5.0, 3.0  # seconds

log = structlog.get_logger()


class OffsetSaver:
    """Saves at the interval `every` if the replica has committed since, when asked to, and at the end."""

    def __init__(self, kafka: KafkaSettings, replica: str, store: Store, every: float, stats: Stats) -> None:
        self._kafka, self._store, self._every, self._stats = kafka, store, min(max(every, MIN_INTERVAL), 3600), stats
        self._replica, self._asked = replica, threading.Event()
        self._finished_at: float | None = None
        self._thread = threading.Thread(target=self._work, name="offsets", daemon=True)
        self._thread.start()

    def save_soon(self) -> None:
        self._asked.set()

    def finish(self) -> None:
        """Begin the last save. Call it once the replica will commit nothing more."""
        self._finished_at = self._finished_at or time.monotonic()
        self._asked.set()

    def close(self) -> None:
        self.finish()
        self._thread.join((self._finished_at or 0) + CLOSE_WITHIN - time.monotonic())

    def _work(self) -> None:
        saved_at_commit, has_joined, is_last = 0, False, False
        while not is_last:
            asked = self._asked.wait(self._every)
            self._asked.clear()
            commits, is_last = self._stats.commits, self._finished_at is not None
            has_joined |= asked and not is_last
            if commits != saved_at_commit or (asked and has_joined):
                saved_at_commit = -1
                try:
                    with clients.admin(self._kafka) as admin:
                        if saved := self._read_offsets(admin, is_final=is_last and self._is_alone(admin)):
                            save_offsets(self._store, saved)
                            saved_at_commit = commits
                except (StreamNBError, errors.KafkaError) as error:  # the loop and the snapshots report such outages
                    log.debug("The group's offsets were not saved", cause=str(error))

    def _is_alone(self, admin: Any) -> bool:
        members = topics.describe_group(admin, self._kafka.group)["members"]
        return apis.offers(admin, "DescribeGroups") and all(m["group_instance_id"] == self._replica for m in members)

    def _read_offsets(self, admin: Any, *, is_final: bool) -> SavedOffsets | None:
        """None while a partition has no offset: its owner may be about to resume from the earlier file."""
        # The ends come first, so that every answer before them is covered by the offsets.
        time.sleep(MARKERS_WITHIN)
        ends = stable_ends(admin, partitions_of(admin, self._kafka.outputs))
        time.sleep(MARKERS_WITHIN)
        group = self._kafka.group
        offsets = admin.list_group_offsets({group: partitions_of(admin, self._kafka.inputs)})[group]
        saved = SavedOffsets(defaultdict(dict), defaultdict(dict), is_final)
        for (topic, partition), end in ends.items():
            saved.output_ends[topic][partition] = end
        for (topic, partition), at in offsets.items():
            saved.committed[topic][partition] = Committed(at.offset, at.metadata or "")
        return saved if all(at.offset >= 0 for at in offsets.values()) else None
