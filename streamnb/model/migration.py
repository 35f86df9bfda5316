"""Brings the state in a snapshot of an earlier format version up to the current one."""

import math
from typing import Any

import numpy as np

from streamnb.arrays import Arrays
from streamnb.features.layout import BUCKETS, in_order, lay_out
from streamnb.limits import MAX_MEMORY
from streamnb.model.counts.ids import KNOWN_ID
from streamnb.model.quality.answers import ANSWER
from streamnb.model.state import FIELDS, MEMBER_KEYS, State
from streamnb.model.weighted.fit import Fit
from streamnb.model.weighted.sample import NUMBER_FEATURES, RICH


def from_version_1(saved: State) -> State:
    """Version 1 recorded no ids, so any correction may be of an event that it counted."""
    meta, arrays = saved.meta, saved.arrays
    learned = int(np.maximum(arrays["classes.events"], 0).sum())
    # The sample changes below, so the weights are fitted again.
    clock = meta["clock"] | {"learned": learned, "events": meta["clock"]["lessons"], "staleness": 1.0}
    changed = {
        "model": meta["model"] | {"memory": min(meta["model"]["memory"], MAX_MEMORY)},
        "learned": learned,
        "clock": clock,
        "unrecorded": [clock["now"], _time_of_the_mean_weight(clock)] if learned else None,
        "arrivals": {},
        "encoders": {},
    }
    ids = {"ids.events": np.empty((0, KNOWN_ID.itemsize), np.uint8), "ids.added_in": np.zeros(len(meta["fields"]), int)}
    quality = dict.fromkeys(("quality.served", "quality.sampled"), np.empty((0, ANSWER.itemsize), np.uint8))
    sample = _merged_sample(meta["fields"], arrays | {"sample.tag_set": np.zeros_like(arrays["sample.label"])})
    vectors: Arrays = {"sample.vectors": np.empty((len(sample["sample.own"]), 0), np.float32)}
    vectors |= {"sample.vector_lengths": np.empty(0, np.int64)}
    # Its interaction tables and residual regression give way to the trees and the linear model of that fit.
    kept = {key: array for key, array in arrays.items() if not key.startswith("fit.")}
    *influence, support = arrays["fit.influence"]
    fit = Fit(arrays["fit.weights"], np.array(influence), support).save()
    tags = {key: np.empty(0, np.int64) for key in ("tag_sets.sizes", "tag_sets.classes")}
    others: Arrays = {"tag_sets.seeds": np.empty(0, np.uint64), "classes.former_seeds": np.empty((0, 2), np.uint64)}
    others["quality.tag_sets"] = np.frombuffer(b"[]", np.uint8)
    return State(meta | changed, kept | fit | ids | quality | sample | vectors | tags | others)


def _time_of_the_mean_weight(clock: dict[str, float]) -> float:
    mean = clock["weight"] / clock["learned"]
    return min(clock["origin"] + math.log2(mean), clock["now"]) if mean > 0 else clock["now"]


def _merged_sample(fields: dict[str, Any], arrays: Arrays) -> Arrays:
    """Version 1 had a member for each copy of an event. Version 2 has one for them all."""
    is_number = lay_out(in_order(FIELDS.validate_python(fields)), textbook=False).fields["kind"] == BUCKETS
    numbers = (~np.isnan(arrays["sample.points"][:, is_number])).sum(1)
    rich = arrays["sample.end"] - arrays["sample.start"] + NUMBER_FEATURES * numbers >= RICH
    identities = np.where(rich, arrays["sample.content"], arrays["sample.identity"])
    order = np.argsort(-arrays["sample.priority"], kind="stable")
    distinct, firsts, member_of = np.unique(identities[order], return_index=True, return_inverse=True)
    merged = {key: arrays[key][order[firsts]] for key in (*MEMBER_KEYS, "sample.points")}
    own = np.bincount(member_of, arrays["sample.own"][order], len(distinct)).astype(np.float64)
    return merged | {"sample.identity": distinct, "sample.own": own}
