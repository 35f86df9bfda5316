"""A worker with the broker taken out: it follows a list of labelled events, and keeps snapshots as `run` does."""

from pathlib import Path

import numpy as np

from streamnb.records import Column, Records
from streamnb.settings.load import Settings
from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.checkpointer import Checkpointer
from streamnb.snapshots.progress import Progress
from streamnb.stats import Stats
from tests.model.made_up import batch_of
from tests.waiting import eventually

KAFKA = {"brokers": ["127.0.0.1:1"], "group": "filter", "labelled": ["labels"], "predictions": "predictions"}
FIELDS = {"text": "text", "total": {"kind": "number", "edges": [10, 100]}}
OTHER_EDGES = {"text": "text", "total": {"kind": "number", "edges": [10, 50]}}

HAM = {"text": "lunch at noon", "total": 5, "label": "ham"}
SPAM = {"text": "win a prize", "total": 500, "label": "spam"}
POISON = {"text": "lunch at noon", "total": 5, "label": "poison"}
LOG = [HAM, SPAM] * 10 + [POISON] * 10 + [HAM, SPAM] * 10  # offsets 20 to 29 are bad


def settings_for(store, **sections):
    return Settings(**{"fields": FIELDS, "kafka": KAFKA, "snapshots": {"every": "20ms", **store}, **sections})


def teach(model, events):
    assert model.process(batch_of(events, [event["label"] for event in events])).learned == len(events)
    return model


def files_of(settings):
    """The paths in a folder store, newest first."""
    catalog = Catalog.of(settings)
    return [Path(catalog.store.location, entry.name) for entry in catalog.entries()]


def truncate(path):
    path.write_bytes(path.read_bytes()[:-10])


class Replica:
    def __init__(self, settings, name="one", **flags):
        self.stats = Stats()
        self.checkpointer = Checkpointer(settings, name, self.stats)
        self._take(self.checkpointer.restore(**flags))

    @property
    def classes(self):
        return self.model.summary().classes

    def read_to(self, end):
        offsets = np.arange(self.progress.offset("labels", 0), end)
        records = Records("labels", 0, offsets, offsets, *[Column.nulls(len(offsets))] * 3)
        teach(self.model, [LOG[offset] for offset in self.generation.unskipped(records, self.progress).offsets])
        self.progress = Progress({"labels": {0: end}}, {"labels": "first-id"})
        return self

    def offer_until(self, happened):
        eventually(lambda: self.checkpointer.offer(self.model, self.progress) or happened())

    def await_replacement(self):
        self._take(eventually(self.checkpointer.replacement))
        return self

    def stop(self):
        self.checkpointer.offer(self.model, self.progress, final=True)
        self.checkpointer.close(timeout=60)
        return self

    def _take(self, restored):
        self.restored = restored
        self.model, self.progress, self.generation = restored.model, restored.progress, restored.generation


def store_at(settings, *ends):
    """Leave one snapshot at each of these offsets."""
    for end in ends:
        Replica(settings).read_to(end).stop()
