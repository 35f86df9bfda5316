"""What a model has learned, for people to read."""

from dataclasses import dataclass

import numpy as np

from streamnb.arrays import Floats, Structs
from streamnb.features.hashing import GOLDEN
from streamnb.features.layout import BUCKETS, INTERVALS, STEMS
from streamnb.features.schema import Schema
from streamnb.features.tokenize import BUCKET_SHIFTS
from streamnb.jit.decorators import kernel
from streamnb.model.batch import Because
from streamnb.model.counts.vocabulary import Vocabulary, name_at
from streamnb.model.reports.explain import interval_name, readable
from streamnb.model.tables import Tables
from streamnb.model.weighted.fit import Fit

SPARES = 3  # candidates per feature listed, since some turn out to share a name or to overlap
# A feature's lift is the log of how much commoner it is in a class than elsewhere.
TELLING = np.dtype([("slot", np.int64), ("merit", np.float64), ("lift", np.float64)])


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


def summarise(schema: Schema, labels: list[str], tables: Tables, fit: Fit, top: int) -> Summary:
    totals, events = tables.totals, tables.totals.classes["events"]
    known = sorted(
        (c for c, label in enumerate(labels) if label and events[c] > 0), key=lambda c: (-events[c], labels[c])
    )
    best = np.zeros((len(events), max(SPARES * top, 1)), TELLING)
    if top:
        weights = np.maximum(totals.classes["weight"], 0)
        _find_telling(tables.vocabulary, schema.layout.views, weights, weights.sum(), totals.clock["scale"][0], best)

    def telling(c: int) -> list[Because]:
        listed: dict[tuple[str, str], Because] = {}
        for slot, _, lift in best[c][best[c]["merit"] != 0].tolist():
            field, name, is_range = _name(schema, tables.vocabulary, slot)
            listed.setdefault((field, "" if is_range else name), Because(field, name, lift))
        return list(listed.values())[:top]

    influence = {name: 1.0 if schema.textbook else float(fit.influence[k]) for k, name in enumerate(schema.names)}
    return Summary(
        learned=totals.learned,
        method="textbook" if schema.textbook else "weighted",
        classes={labels[c]: int(events[c]) for c in known},
        fields=dict(sorted(influence.items(), key=lambda item: -item[1])),
        telling={labels[c]: telling(c) for c in known},
        features=totals.features,
        evicted=tables.evicted,
        memory_bytes=tables.memory_spoken_for(),
        memory_limit=tables.memory,
    )


def _name(schema: Schema, vocabulary: Vocabulary, slot: int) -> tuple[str, str, bool]:
    """A feature's field and name, and whether it is one of a number's nested buckets."""
    row = vocabulary.rows[slot]
    view = schema.layout.views[row["view_id"]]
    field = schema.names[view["field"]]
    if view["kind"] not in (INTERVALS, BUCKETS):
        return field, readable(name_at(vocabulary, slot)), False
    bucket = ((int(row["key"]) * pow(int(GOLDEN), -1, 2**64) ^ int(view["seed"]) << 1) % 2**64) >> 1  # see bucket_key
    if view["kind"] == INTERVALS:
        return field, interval_name(schema.fields[field], bucket), False
    prefix, shift = bucket >> 3, BUCKET_SHIFTS[bucket & 7]
    low, high = sorted(np.array([prefix << shift, prefix + 1 << shift], np.uint64).view(np.float64))
    return field, f"{low:g} to {high:g}" if prefix else "0", True


@kernel
def _find_telling(
    vocabulary: Vocabulary, views: Structs, weights: Floats, whole: float, scale: float, best: Structs
) -> None:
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
            merit, k = lift * np.sqrt(here), best.shape[1] - 1
            if merit > best[c, k].merit:
                while k and merit > best[c, k - 1].merit:
                    best[c, k], k = best[c, k - 1], k - 1
                best[c, k].slot, best[c, k].merit, best[c, k].lift = slot, merit, lift
