"""A model as plain data, and back. docs/snapshots.md lists the arrays; changing them changes the snapshot format."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from operator import lt
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from streamnb.arrays import Arrays, Ints, Singles
from streamnb.features.layout import in_order, lay_out
from streamnb.features.schema import Schema
from streamnb.limits import MAX_FEATURES_PER_EVENT, MAX_VECTOR_LENGTH
from streamnb.model.array_checks import require, typed
from streamnb.model.batch import NO_CLASS
from streamnb.model.compatibility import written_half_life
from streamnb.model.counts.admission import AdmissionFilter
from streamnb.model.counts.compaction import CompactVocabulary, Room, compact
from streamnb.model.counts.ids import KNOWN_ID
from streamnb.model.counts.moments import MOMENTS
from streamnb.model.counts.tag_sets import EVERY_EVENT
from streamnb.model.counts.totals import Totals
from streamnb.model.labels import Labels
from streamnb.model.tables import FitInputs, Tables
from streamnb.model.tags import TagLabels, set_hash
from streamnb.model.weighted.fit import Fit
from streamnb.model.weighted.sample import MAX_MEMBERS, MEMBER, SampleContents
from streamnb.settings.model import Fields, FieldSpec, ModelSpec
from streamnb.values import fold

FIELDS: TypeAdapter[dict[str, FieldSpec]] = TypeAdapter(Fields)

# The snapshot's keys, and the field that each holds. A field may be renamed; its key may not.
CLOCK_KEYS = {"lessons": "updates"} | {
    key: key for key in ("learned", "events", "origin", "now", "scale", "weight", "staleness")
}
CLASS_KEYS = {"classes.events": "events", "classes.weight": "weight", "classes.floor": "floor"}
MEMBER_KEYS = {
    f"sample.{key}": key
    for key in ("identity", "content", "label", "priority", "weight", "own", "start", "end", "tag_set")
}
VOCABULARY_KEYS = {
    f"vocabulary.{key}": key for key in ("keys", "views", "totals", "sizes", "labels", "counts", "names")
}


@dataclass(frozen=True)
class State:
    meta: dict[str, Any]  # fit for JSON
    arrays: Arrays

    def __or__(self, other: "State") -> "State":
        return State(self.meta | other.meta, self.arrays | other.arrays)


def save(labels: Labels, tables: Tables, fitted: FitInputs) -> State:
    """The state shares no array with the model. Its totals, sample and fit are those of `fitted`."""
    totals, (members, values, keys, vectors) = fitted.totals, fitted.sample.counted()
    unrecorded = tables.ids.status[["unrecorded_until", "unrecorded_usually"]].item()
    meta = {
        "learned": totals.learned,
        "clock": {key: totals.clock[name].item() for key, name in CLOCK_KEYS.items()},
        "spellings": [dict(spellings) for spellings in labels.spellings],
        "evicted": tables.evicted,
        "unrecorded": list(unrecorded) if unrecorded[0] > -math.inf else None,
    }
    sets = tables.tag_sets.rows[: labels.sets if isinstance(labels, TagLabels) else 0]
    words, admission = compact(tables.vocabulary), tables.admission
    copies: Arrays = {
        **{key: getattr(words, name) for key, name in VOCABULARY_KEYS.items()},
        "vocabulary.door": np.concatenate(admission) if len(admission.blocks) else admission.blocks.copy(),
        "sample.points": values,
        "sample.keys": keys,
        "sample.vectors": vectors,
        "sample.vector_lengths": np.diff(fitted.sample.vector_bounds),
        "ids.events": tables.ids.oldest_first(),
    }
    views: Arrays = {
        **{key: totals.classes[name] for key, name in CLASS_KEYS.items()},
        "totals.present": totals.present,
        "totals.mass": totals.mass,
        "totals.moments": totals.moments.view(np.float64).reshape(*totals.moments.shape, len(MOMENTS.names or ())),
        **{key: members[name] for key, name in MEMBER_KEYS.items()},
        "ids.added_in": tables.ids.added_in,
        "classes.former_seeds": tables.former_seeds,
        "tag_sets.seeds": sets["seed"],
        "tag_sets.sizes": sets["end"] - sets["start"],
        "tag_sets.classes": tables.tag_sets.classes[: sets["end"].max(initial=0)],
        **fitted.fit.save(),
    }
    return State(meta, copies | {key: array.copy() for key, array in views.items()})


def of_settings(fields: Mapping[str, FieldSpec], spec: ModelSpec, encoders: dict[str, str]) -> State:
    """`encoders` has the digest of each embedded field's model."""
    dumped = {name: field.model_dump(mode="json") for name, field in fields.items()}
    model = spec.model_dump(mode="json") | {"half_life": written_half_life(spec)}
    return State({"fields": dumped, "model": model, "encoders": encoders}, {})


def settings(saved: State) -> tuple[dict[str, FieldSpec], ModelSpec]:
    return FIELDS.validate_python(saved.meta.get("fields")), ModelSpec.model_validate(saved.meta.get("model"))


@contextmanager
def checking() -> Iterator[None]:
    """Whatever a malformed state raises within this becomes a ValueError."""
    try:
        yield
    except (KeyError, IndexError, TypeError) as error:
        raise ValueError(f"its arrays do not fit together ({error!r})") from error


def load(saved: State, saved_fields: Mapping[str, FieldSpec], schema: Schema, labels: Labels, tables: Tables) -> None:
    """Fill an empty model. A field that is new starts empty, and one that is gone takes its counts with it."""
    old_fields, arrays = in_order(saved_fields), saved.arrays
    # The number that each saved field and view has now, or -1.
    field_now = np.array([schema.names.index(name) if name in schema.fields else -1 for name in old_fields])
    seeds, old_layout = schema.layout.views["seed"].tolist(), lay_out(old_fields, textbook=schema.textbook)
    view_now = np.array([seeds.index(seed) if seed in seeds else -1 for seed in old_layout.views["seed"].tolist()])

    for number, spellings in enumerate(saved.meta["spellings"]):
        labels.restore_class(number, spellings)
        first = next(iter(spellings))
        tables.add_class(fold(first), labels.threshold(first))
    if isinstance(labels, TagLabels):
        _load_tag_sets(arrays, labels, tables)
    if len(former_seeds := typed(arrays["classes.former_seeds"], np.uint64, 2)):
        require(former_seeds.shape[1] == 2, "former seeds")
        tables.former_seeds = former_seeds
    known_labels = labels.sets if isinstance(labels, TagLabels) else len(labels.names)
    _load_totals(saved, field_now, view_now, tables.totals)
    _load_vocabulary(saved, view_now, tables)
    vectors = _saved_vectors(arrays, field_now[old_layout.vector_fields], schema.layout.vector_fields)
    _load_sample(arrays, field_now, vectors, tables)
    _load_ids(saved, field_now, known_labels, tables)
    if isinstance(labels, TagLabels):
        require(((arrays["sample.tag_set"] >= 0) & (arrays["sample.tag_set"] < known_labels)).all(), "sample")
    if schema.names == list(old_fields):
        tables.fit = Fit.load(arrays, schema.layout, len(tables.totals.classes))
    else:
        tables.totals.clock["staleness"] = 1
    tables.enforce_limits()  # `memory` may be less than it was


def _load_totals(saved: State, field_now: Ints, view_now: Ints, totals: Totals) -> None:
    for key, name in CLOCK_KEYS.items():
        totals.clock[name] = saved.meta["clock"][key]
    for key, name in CLASS_KEYS.items():
        totals.classes[name] = saved.arrays[key]
    fields, views = field_now >= 0, view_now >= 0
    totals.present[field_now[fields]] = saved.arrays["totals.present"][fields]
    totals.mass[view_now[views]] = saved.arrays["totals.mass"][views]
    moments = typed(saved.arrays["totals.moments"], np.float64, 3).reshape(-1).view(MOMENTS)
    totals.moments[field_now[fields]] = moments.reshape(len(field_now), len(totals.classes))[fields]


def _load_vocabulary(saved: State, view_now: Ints, tables: Tables) -> None:
    types = CompactVocabulary.empty()
    words = CompactVocabulary(
        **{name: typed(saved.arrays[key], getattr(types, name).dtype, 1) for key, name in VOCABULARY_KEYS.items()}
    )
    rows = {len(words.keys), len(words.views), len(words.totals), len(words.sizes), int((words.names == 0).sum())}
    entries = {len(words.labels), len(words.counts), int(words.sizes.sum())}
    is_whole = len(rows) == len(entries) == 1
    require(is_whole and (words.labels < len(tables.totals.classes)).all() and words.keys.all(), "vocabulary")
    tables.set_vocabulary(_with_views(words, view_now), Room())
    tables.evicted = saved.meta["evicted"]
    if len(admission := typed(saved.arrays["vocabulary.door"], np.uint64, 1)):
        tables.set_admission(AdmissionFilter(admission[:-1].copy(), admission[-1:].copy()))


def _with_views(words: CompactVocabulary, view_now: Ints) -> CompactVocabulary:
    views = view_now[words.views]
    if (keep := views >= 0).all():
        return words._replace(views=views.astype(np.uint16))
    entries = np.repeat(keep, words.sizes)
    names = np.repeat(keep, np.diff(np.flatnonzero(words.names == 0), prepend=-1))
    by_row = words.keys[keep], views[keep].astype(np.uint16), words.totals[keep], words.sizes[keep]
    return CompactVocabulary(*by_row, words.labels[entries], words.counts[entries], words.names[names])


def _saved_vectors(arrays: Arrays, fields_then: Ints, fields_now: Ints) -> list[Singles]:
    """The sample's vectors for each field that has one now. Both lists of fields are in today's numbering."""
    vectors, lengths = typed(arrays["sample.vectors"], np.float32, 2), arrays["sample.vector_lengths"]
    has_lengths = len(lengths) == len(fields_then) and ((lengths >= 0) & (lengths <= MAX_VECTOR_LENGTH)).all()
    require(has_lengths and vectors.shape == (len(arrays["sample.label"]), lengths.sum()), "vectors")
    by_field = dict(zip(fields_then.tolist(), np.split(vectors, np.cumsum(lengths), axis=1), strict=False))
    return [by_field.get(field, vectors[:, :0]) for field in fields_now.tolist()]


def _load_sample(arrays: Arrays, field_now: Ints, vectors: list[Singles], tables: Tables) -> None:
    members, keys = np.empty(len(arrays["sample.label"]), MEMBER), arrays["sample.keys"]
    for key, name in MEMBER_KEYS.items():
        members[name] = arrays[key]
    starts, ends, labels = members["start"], members["end"], members["label"]
    has_keys = (starts >= 0) & (starts <= ends) & (ends - starts <= MAX_FEATURES_PER_EVENT) & (ends <= len(keys))
    has_class = (labels >= 0) & (labels < len(tables.totals.classes))
    require(len(members) <= MAX_MEMBERS and (has_keys & has_class).all(), "sample")

    values = np.full((len(members), tables.sample.values.shape[1]), np.nan)
    values[:, field_now[field_now >= 0]] = arrays["sample.points"][:, field_now >= 0]
    joined = np.hstack([np.empty((len(members), 0), np.float32), *vectors])
    bounds = np.cumsum([0, *(each.shape[1] for each in vectors)])
    tables.set_sample(SampleContents(members, values, keys, joined), bounds)


def _load_ids(saved: State, field_now: Ints, labels: int, tables: Tables) -> None:
    events, added_in = saved.arrays["ids.events"].reshape(-1).view(KNOWN_ID), saved.arrays["ids.added_in"]
    classes = np.append(events["label"], events["assumed"])
    require(((classes >= NO_CLASS) & (classes < labels)).all(), "ids")

    ids = tables.ids = tables.ids.holding(events)
    ids.added_in[:] = added_in.max() + 1
    ids.added_in[field_now[field_now >= 0]] = added_in[field_now >= 0]
    if saved.meta["unrecorded"]:
        ids.note_unrecorded_times(*saved.meta["unrecorded"])
    if (field_now < 0).any():  # an event is known by its values, and those of a dropped field are no longer read
        ids.note_unrecorded(events["time"][events["label"] != NO_CLASS])


def _load_tag_sets(arrays: Arrays, labels: TagLabels, tables: Tables) -> None:
    classes, end = arrays["tag_sets.classes"].tolist(), 0
    for size, seed in zip(arrays["tag_sets.sizes"].tolist(), arrays["tag_sets.seeds"].tolist(), strict=True):
        own, end = tuple(classes[end : end + size]), end + size
        require(own[0] == EVERY_EVENT and own[-1] < len(labels.names) and all(map(lt, own, own[1:])), "tag sets")
        hash = set_hash(labels.names[c] for c in own[1:])
        tables.tag_sets = tables.tag_sets.with_set(labels.add_set(own), own, seed, hash)
