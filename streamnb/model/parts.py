"""All of a model that compiled code sees, and the reasons for which that code hands back to Python."""

from typing import NamedTuple

import numpy as np

from streamnb.features.columns import Columns
from streamnb.features.layout import Layout
from streamnb.features.tokenize import EventFeatures
from streamnb.features.unicode import Alphabets
from streamnb.jit.decorators import Ints, Keys, Structs
from streamnb.model.counts.ids import KnownIds
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary
from streamnb.model.scratch import Scratch
from streamnb.model.weighted.fitting import Fit
from streamnb.model.weighted.sample import Sample

DONE, FAULTY, NEW_CLASS, NO_ROOM, FAR_FUTURE, STALE_FIT, UNTIDY, EXPLAINED = range(8)  # why a pass stops

RULES = np.dtype(
    [
        ("textbook", np.int64),
        ("uniform", np.int64),
        ("smoothing", np.float64),
        ("min_confidence", np.float64),
        ("thresholds", np.int64),  # whether any class has one
        ("half_life", np.float64),  # in events, or zero
        ("budget", np.int64),  # bytes for the vocabulary
    ]
)


class Parts(NamedTuple):
    rules: Structs  # one item
    layout: Layout
    alphabets: Alphabets
    vocabulary: Vocabulary
    totals: Totals
    sample: Sample
    fit: Fit
    door: Keys  # empty until the first eviction
    ids: KnownIds
    cells: Columns
    event: EventFeatures
    space: Scratch
    slots: Ints  # those of the event being learned
    strangers: Keys
    versions: Structs  # what is known of the event being learned: before this copy, after it, and before an update
