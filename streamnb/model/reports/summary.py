"""What a model has learned, for people to read."""

from dataclasses import dataclass

import numpy as np

from streamnb.features.from_dicts import DictReader
from streamnb.features.hashing import GOLDEN
from streamnb.features.layout import BUCKETS, INTERVALS, STEMS
from streamnb.features.tokenize import BUCKET_SHIFTS
from streamnb.jit.decorators import Floats, Ints, Structs, kernel
from streamnb.model.batch import Because
from streamnb.model.counts.vocabulary import Vocabulary, name_at
from streamnb.model.labels import Labels
from streamnb.model.reports.explain import interval_name, readable
from streamnb.model.tables import Tables
from streamnb.settings.model import ModelSpec

SPARES = 3  # candidates per feature listed, since some turn out to share a name or to overlap


@dataclass(frozen=True)
class Summary:
    learned: int
    method: str
    classes: dict[str, int]  # events, largest first
    fields: dict[str, float]  # the log-odds that each moves in a typical event; 1 under the textbook method
    telling: dict[str, list[Because]]  # the weight is the log of how much commoner a feature is here than elsewhere
    features: int
    evicted: int
    memory_bytes: int
    memory_limit: int


def summarise(reader: DictReader, labels: Labels, tables: Tables, spec: ModelSpec, memory: int, top: int) -> Summary:
    totals, events = tables.totals, tables.totals.classes["events"]
    known = sorted(np.flatnonzero(events > 0).tolist(), key=lambda c: (-events[c], labels.names[c]))
    shape = len(events), max(SPARES * top, 1)
    slots, merits, lifts = np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape)
    if top:
        weights = np.maximum(totals.classes["weight"], 0)
        _rank(
            tables.vocabulary,
            tables.layout.views,
            weights,
            weights.sum(),
            totals.clock["scale"][0],
            slots,
            merits,
            lifts,
        )

    def telling(c: int) -> list[Because]:
        listed: dict[tuple[str, str], Because] = {}
        for k in np.flatnonzero(merits[c]):
            field, name, is_range = _name(reader, tables, slots[c, k])
            listed.setdefault((field, "" if is_range else name), Because(field, name, float(lifts[c, k])))
        return list(listed.values())[:top]

    moved = tables.current_fit().influence
    influence = {name: 1.0 if tables.textbook else float(moved[k]) for k, name in enumerate(reader.names)}
    return Summary(
        learned=totals.learned,
        method=spec.method,
        classes={labels.names[c]: int(events[c]) for c in known},
        fields=dict(sorted(influence.items(), key=lambda item: -item[1])),
        telling={labels.names[c]: telling(c) for c in known},
        features=totals.features,
        evicted=tables.evicted,
        memory_bytes=memory,
        memory_limit=int(spec.memory),
    )


def _name(reader: DictReader, tables: Tables, slot: int) -> tuple[str, str, bool]:
    """A feature's field and name, and whether it is one of a number's nested buckets."""
    row = tables.vocabulary.rows[slot]
    view = tables.layout.views[row["view_id"]]
    field = reader.names[view["field"]]
    if view["kind"] not in (INTERVALS, BUCKETS):
        return field, readable(name_at(tables.vocabulary, slot)), False
    bucket = ((int(row["key"]) * pow(int(GOLDEN), -1, 2**64) ^ int(view["seed"]) << 1) % 2**64) >> 1
    if view["kind"] == INTERVALS:
        return field, interval_name(reader.fields[field], bucket), False
    prefix, shift = bucket >> 3, BUCKET_SHIFTS[bucket & 7]
    low, high = sorted(np.array([prefix << shift, prefix + 1 << shift], np.uint64).view(np.float64))
    return field, f"{low:g} to {high:g}" if prefix else "0", True


@kernel
def _rank(
    vocabulary: Vocabulary, views: Structs, weights: Floats, whole: float, scale: float,
    slots: Ints, merits: Floats, lifts: Floats,
) -> None:  # fmt: skip
    """For each class, the features with the most merit: their lift times the root of their share of the class."""
    for slot in range(len(vocabulary.rows)):
        row = vocabulary.rows[slot]
        if views[row.view_id].kind == STEMS:
            continue
        for at in range(row.start, row.start + row.size):
            c, count = vocabulary.entries[at].label, vocabulary.entries[at].count
            if count <= 0 or not 0 < weights[c] < whole:
                continue
            # Half a sighting elsewhere keeps the lift finite, and modest for a rare feature.
            here = count * scale / (weights[c] * scale + 1)
            elsewhere = ((row.total - count) * scale + 0.5) / ((whole - weights[c]) * scale + 1)
            lift = np.log(here / elsewhere)
            merit, k = lift * np.sqrt(here), merits.shape[1] - 1
            if merit > merits[c, k]:
                while k and merit > merits[c, k - 1]:
                    slots[c, k], merits[c, k], lifts[c, k], k = (
                        slots[c, k - 1],
                        merits[c, k - 1],
                        lifts[c, k - 1],
                        k - 1,
                    )
                slots[c, k], merits[c, k], lifts[c, k] = slot, merit, lift
