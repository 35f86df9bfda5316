"""Renames and merges the classes of a saved model, as `aliases` says. Counts are sums, so a merge adds them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamnb.arrays import Arrays, Ints
from streamnb.model.batch import NO_CLASS
from streamnb.model.compatibility import Mismatch
from streamnb.model.counts.ids import KNOWN_ID
from streamnb.model.labels import class_hash
from streamnb.model.state import State
from streamnb.model.weighted.fit import Fit
from streamnb.values import fold


def with_aliases(saved: State, aliases: Mapping[str, str]) -> State:
    """`aliases` has the new name for each folded old one. Raises Mismatch for tags that cannot be merged."""
    old_spellings, arrays = saved.meta["spellings"], saved.arrays
    old_names = [next(iter(spellings)) for spellings in old_spellings]
    renamed = [number for number, name in enumerate(old_names) if fold(name) in aliases]
    if not renamed:
        return saved
    merged: dict[str, Counter[str]] = {}
    for name, spellings in zip(old_names, old_spellings, strict=True):
        new_name = aliases.get(fold(name))
        counts = {new_name: sum(spellings.values())} if new_name else spellings
        merged.setdefault(fold(new_name or name), Counter()).update(counts)
    numbers = {name: number for number, name in enumerate(merged)}
    number_now = np.array([*(numbers[fold(aliases.get(fold(name), name))] for name in old_names), NO_CLASS])

    changed = _merged_totals(arrays, number_now[:-1], len(merged)) | _merged_vocabulary(arrays, number_now)
    if len(arrays["tag_sets.sizes"]):
        changed |= _merged_tag_sets(arrays, number_now, list(merged))
    else:
        changed |= _merged_events(arrays, number_now, [(number, class_hash(old_names[number])) for number in renamed])
    *influence, support = arrays["fit.influence"]
    changed |= Fit(arrays["fit.weights"], np.array(influence), support).save()  # what was trained by class must go
    meta = {
        "spellings": [dict(counts) for counts in merged.values()],
        "clock": saved.meta["clock"] | {"staleness": 1.0},
    }
    return State(saved.meta | meta, arrays | changed)


def _merged_totals(arrays: Arrays, number_now: Ints, classes: int) -> Arrays:
    def summed(by_class: NDArray[Any]) -> NDArray[Any]:
        sums = np.zeros((*by_class.shape[:-1], classes), by_class.dtype)
        np.add.at(sums.T, number_now, by_class.T)
        return sums

    floors, old_moments = np.zeros(classes), arrays["totals.moments"]
    np.maximum.at(floors, number_now, arrays["classes.floor"])
    moments = np.zeros((len(old_moments), classes, old_moments.shape[2]))
    for old, new in enumerate(number_now):
        # Each sum is a high part and a low one, which takes what adding the high parts rounds away.
        first, second = moments[:, new, ::2].copy(), old_moments[:, old, ::2]
        moments[:, new] += old_moments[:, old]
        from_second = moments[:, new, ::2] - first
        moments[:, new, 1::2] += (first - (moments[:, new, ::2] - from_second)) + (second - from_second)
    keys = "classes.events", "classes.weight", "totals.present", "totals.mass"
    return {key: summed(arrays[key]) for key in keys} | {"classes.floor": floors, "totals.moments": moments}


def _merged_vocabulary(arrays: Arrays, number_now: Ints) -> Arrays:
    features = len(arrays["vocabulary.keys"])
    rows = np.repeat(np.arange(features), arrays["vocabulary.sizes"])
    entries, entry_of = np.unique(rows * len(number_now) + number_now[arrays["vocabulary.labels"]], return_inverse=True)
    counts = np.bincount(entry_of, arrays["vocabulary.counts"], len(entries)).astype(np.float64)
    rows, labels = np.divmod(entries, len(number_now))
    return {
        "vocabulary.totals": np.bincount(rows, counts.clip(0), features).astype(np.float64),
        "vocabulary.sizes": np.bincount(rows, minlength=features).astype(np.uint16),
        "vocabulary.labels": labels.astype(np.uint16),
        "vocabulary.counts": counts,
    }


def _merged_events(arrays: Arrays, number_now: Ints, old_seeds: list[tuple[int, int]]) -> Arrays:
    """The sample knows an event by a hash that its class's name went into, so the old names' seeds are kept."""
    known = arrays["ids.events"].copy()
    for name in ("label", "assumed"):
        column = known.reshape(-1).view(KNOWN_ID)[name]
        column[:] = number_now[column]
    former = np.concatenate([arrays["classes.former_seeds"], np.array(old_seeds, np.uint64)])
    former[:, 0] = number_now[former[:, 0].astype(np.int64)]
    return {"ids.events": known, "sample.label": number_now[arrays["sample.label"]], "classes.former_seeds": former}


def _merged_tag_sets(arrays: Arrays, number_now: Ints, names: list[str]) -> Arrays:
    sets = np.repeat(np.arange(len(arrays["tag_sets.sizes"])), arrays["tag_sets.sizes"])
    ordered = np.sort(sets * len(number_now) + number_now[arrays["tag_sets.classes"]])
    if len(twice := ordered[1:][np.diff(ordered) == 0]):
        name = names[twice[0] % len(number_now)]
        raise Mismatch([f'some events have two of the tags that aliases merges into "{name}", and would count twice.'])
    return {"tag_sets.classes": ordered % len(number_now)}
