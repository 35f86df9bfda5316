"""A model as plain data, and back. docs/snapshots.md lists the arrays; changing them changes the snapshot format."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from streamnb.features.layout import Layout, in_order, lay_out
from streamnb.limits import MAX_INTERACTIONS
from streamnb.model.compatibility import written_half_life
from streamnb.model.counts.compaction import CompactVocabulary, compact
from streamnb.model.counts.ids import KNOWN_ID, NO_CLASS
from streamnb.model.labels import Labels
from streamnb.model.tables import Tables
from streamnb.model.weighted.fitting import Fit
from streamnb.model.weighted.interactions import CELLS
from streamnb.model.weighted.sample import MEMBER
from streamnb.settings.model import Fields, FieldSpec, ModelSpec
from streamnb.values import fold

Arrays = dict[str, NDArray[Any]]

FIELDS: TypeAdapter[dict[str, FieldSpec]] = TypeAdapter(Fields)

# The snapshot's keys, and the field that each holds. A field may be renamed; its key may not.
CLOCK_KEYS = {key: key for key in ("learned", "lessons", "events", "origin", "now", "scale", "weight", "staleness")}
CLASS_KEYS = {"classes.events": "events", "classes.weight": "weight", "classes.floor": "floor"}
MEMBER_KEYS = {
    f"sample.{key}": key for key in ("identity", "content", "label", "priority", "weight", "own", "start", "end")
}
VOCABULARY_KEYS = {
    f"vocabulary.{key}": key for key in ("keys", "views", "totals", "sizes", "labels", "counts", "names")
}
FIT_KEYS = {f"fit.{key}": key for key in ("weights", "nudged", "nudges", "knots", "grids", "tables", "influence")}


@dataclass(frozen=True)
class State:
    meta: dict[str, Any]  # fit for JSON
    arrays: Arrays


def save(fields: Mapping[str, FieldSpec], spec: ModelSpec, labels: Labels, tables: Tables) -> State:
    totals, (members, points, keys) = tables.totals, tables.sample.counted()
    clock = {key: totals.clock[name][0].item() for key, name in CLOCK_KEYS.items()}
    unrecorded = tables.ids.status[["unrecorded_until", "unrecorded_usually"]][0].item()
    meta = {
        "fields": {name: field.model_dump(mode="json") for name, field in fields.items()},
        "model": spec.model_dump(mode="json") | {"half_life": written_half_life(spec)},
        "learned": totals.learned,
        "clock": clock,
        "spellings": [dict(spellings) for spellings in labels.spellings],
        "evicted": tables.evicted,
        "unrecorded": list(unrecorded) if unrecorded[0] > -math.inf else None,
    }
    copied = {
        **{key: totals.classes[name] for key, name in CLASS_KEYS.items()},
        **{"totals.present": totals.present, "totals.mass": totals.mass, "totals.moments": totals.moments},
        **{key: members[name] for key, name in MEMBER_KEYS.items()},
        **{"ids.added_in": tables.ids.added_in, "vocabulary.door": tables.door},
        **{key: getattr(tables.fit, name) for key, name in FIT_KEYS.items()},
    }
    words = compact(tables.vocabulary)
    packed = {key: getattr(words, name) for key, name in VOCABULARY_KEYS.items()}
    copies: Arrays = {"sample.points": points, "sample.keys": keys, "ids.events": tables.ids.oldest_first()}
    return State(meta, packed | copies | {name: array.copy() for name, array in copied.items()})


def settings(saved: State) -> tuple[dict[str, FieldSpec], ModelSpec]:
    return FIELDS.validate_python(saved.meta.get("fields")), ModelSpec.model_validate(saved.meta.get("model"))


def load(saved: State, fields: Mapping[str, FieldSpec], labels: Labels, tables: Tables) -> None:
    """Fill an empty model. A field that is new starts empty, and one that is gone takes its counts with it."""
    try:
        _load(saved, fields, labels, tables)
    except (KeyError, IndexError, TypeError) as error:
        raise ValueError(f"its arrays do not fit together ({error!r})") from error


def _load(saved: State, fields: Mapping[str, FieldSpec], labels: Labels, tables: Tables) -> None:
    old_fields, arrays = in_order(settings(saved)[0]), saved.arrays
    old_layout, names = lay_out(old_fields, textbook=tables.textbook), list(in_order(fields))
    field_now = np.array([names.index(name) if name in fields else -1 for name in old_fields])
    seeds = tables.layout.views["seed"].tolist()
    view_now = np.array([seeds.index(seed) if seed in seeds else -1 for seed in old_layout.views["seed"].tolist()])

    for number, spellings in enumerate(saved.meta["spellings"]):
        first = next(iter(spellings))
        labels.add(first, number)
        labels.spellings[number] = Counter(spellings)
        labels.tally(number, first, 0)
        tables.add_class(fold(first), labels.threshold(first))
    totals, tables.evicted = tables.totals, saved.meta["evicted"]
    for key, name in CLOCK_KEYS.items():
        totals.clock[name] = saved.meta["clock"][key]
    for key, name in CLASS_KEYS.items():
        totals.classes[name] = arrays[key]
    for name, now in (("present", field_now), ("mass", view_now), ("moments", field_now)):
        getattr(totals, name)[now[now >= 0]] = arrays[f"totals.{name}"][now >= 0]

    packed = CompactVocabulary(
        **{name: _like(arrays[key], getattr(CompactVocabulary.empty(), name)) for key, name in VOCABULARY_KEYS.items()}
    )
    _require(_is_whole(packed, len(totals.classes)), "vocabulary")
    tables.fill(_with_views(packed, view_now))
    _load_sample(arrays, field_now, tables)
    _load_ids(saved, field_now, tables)
    if len(arrays["vocabulary.door"]):
        tables.open_door(_like(arrays["vocabulary.door"], tables.door).copy())
    if names == list(old_fields):
        tables.fit = Fit(**{name: _like(arrays[key], getattr(tables.fit, name)) for key, name in FIT_KEYS.items()})
        _require(_fits(tables.fit, tables.layout, len(totals.classes)), "weights")
    else:
        totals.clock["staleness"] = 1
    tables.tidy()  # `memory` may be less than it was


def _load_sample(arrays: Arrays, field_now: NDArray[np.int64], tables: Tables) -> None:
    members, keys = np.empty(len(arrays["sample.label"]), MEMBER), arrays["sample.keys"]
    for key, name in MEMBER_KEYS.items():
        members[name] = arrays[key]
    lengths = members["end"] - members["start"]
    sound = (
        (members["start"] >= 0)
        & (lengths >= 0)
        & (lengths <= len(tables.event.features))
        & (members["end"] <= len(keys))
    )
    _require(bool((sound & (members["label"] >= 0) & (members["label"] < len(tables.totals.classes))).all()), "sample")
    _require(len(members) <= len(tables.sample.members), "sample")
    points = np.full((len(members), len(tables.layout.fields)), np.nan)
    points[:, field_now[field_now >= 0]] = arrays["sample.points"][:, field_now >= 0]
    room = members["end"] <= len(tables.sample.keys)  # all of them, unless `memory` is less than it was
    tables.sample.fill(members[room], points[room], keys[: len(tables.sample.keys)])


def _load_ids(saved: State, field_now: NDArray[np.int64], tables: Tables) -> None:
    events, added_in = saved.arrays["ids.events"].reshape(-1).view(KNOWN_ID), saved.arrays["ids.added_in"]
    classes = np.append(events["label"], events["assumed"])
    _require(bool(((classes >= NO_CLASS) & (classes < len(tables.totals.classes))).all()), "ids")

    ids = tables.ids = tables.ids.holding(events)
    ids.added_in[:] = added_in.max() + 1
    ids.added_in[field_now[field_now >= 0]] = added_in[field_now >= 0]
    if saved.meta["unrecorded"]:
        ids.note_unrecorded_times(*saved.meta["unrecorded"])
    if (field_now < 0).any():  # an event is known by its values, and those of a dropped field are no longer read
        ids.note_unrecorded(events["time"][events["label"] != NO_CLASS])


def _with_views(packed: CompactVocabulary, view_now: NDArray[np.int64]) -> CompactVocabulary:
    views = view_now[packed.views]
    if (keep := views >= 0).all():
        return packed._replace(views=views.astype(np.uint16))
    entries, names = (
        np.repeat(keep, packed.sizes),
        np.repeat(keep, np.diff(np.flatnonzero(packed.names == 0), prepend=-1)),
    )
    by_row = packed.keys[keep], views[keep].astype(np.uint16), packed.totals[keep], packed.sizes[keep]
    return CompactVocabulary(*by_row, packed.labels[entries], packed.counts[entries], packed.names[names])


# Compiled code checks no bounds, so all that it will use as an index is checked here.


def _like(array: NDArray[Any], model: NDArray[Any]) -> NDArray[Any]:
    _require(array.dtype == model.dtype and array.ndim == model.ndim, "types")
    return np.require(array, requirements=["C", "W", "A"])


def _is_whole(packed: CompactVocabulary, classes: int) -> bool:
    rows = {len(packed.keys), len(packed.views), len(packed.totals), len(packed.sizes), int((packed.names == 0).sum())}
    entries = {len(packed.labels), len(packed.counts), int(packed.sizes.sum())}
    return len(rows) == len(entries) == 1 and bool((packed.labels < classes).all() and packed.keys.all())


def _fits(fit: Fit, layout: Layout, classes: int) -> bool:
    start = Fit.starting(layout)
    fields, shifts = fit.grids[:, :2], fit.grids[:, 2]
    return bool(
        all(getattr(fit, name).shape == getattr(start, name).shape for name in ("weights", "knots", "influence"))
        and len(fit.nudges) == len(fit.nudged)
        and fit.tables.shape[:2] == (len(fit.grids), CELLS)
        and max(fit.nudges.shape[1], fit.tables.shape[2]) <= classes
        and len(fit.grids) <= MAX_INTERACTIONS
        and ((fields >= 0) & (fields < len(layout.fields))).all()
        and (shifts >= (fields[:, 0] != fields[:, 1])).all()
    )


def _require(sound: bool, part: str) -> None:
    if not sound:
        raise ValueError(f"its arrays do not fit together ({part})")
