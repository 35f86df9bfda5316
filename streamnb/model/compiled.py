"""A model as the kernel sees it, and the reasons for which the kernel hands back to Python."""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Keys, Structs
from streamnb.model.cache import Cache
from streamnb.model.counts.admission import AdmissionFilter
from streamnb.model.counts.ids import KnownIds
from streamnb.model.counts.tag_sets import TagSets
from streamnb.model.counts.totals import Totals
from streamnb.model.counts.vocabulary import Vocabulary
from streamnb.model.weighted.fit import Fit
from streamnb.model.weighted.sample import Sample
from streamnb.settings.model import ModelSpec

DONE = 0  # with every event in the columns
FAULTY = 1  # the event cannot be used
NEW_CLASS = 2  # it has a label that is no class yet
NO_ROOM = 3  # a table must grow before it can be learned
FAR_FUTURE = 4  # its weight would be too large, until the counts are rescaled
OVER_LIMIT = 5  # it is done, and took a table past its limit
STALE_FIT = 6  # a refit is due before the prediction
SMALL_CACHE = 7  # the cache must grow before the prediction
EXPLAINED = 8  # the event has been predicted, and the scratch holds its explanation
OTHER_LENGTH = 9  # a vector is not as long as its field's are, or is the first to be learned
NO_MODEL = 10  # its tenant's model has no address
REPEATED = 11  # only from learning: the event was known already, which is no reason to stop

RULES = np.dtype(
    [
        ("is_textbook", np.int64),
        ("has_uniform_prior", np.int64),
        ("smoothing", np.float64),
        ("min_confidence", np.float64),
        ("has_thresholds", np.int64),
        ("refits_in_background", np.int64),
        ("half_life", np.float64),  # in events, or zero
        ("vocabulary_budget", np.int64),  # bytes
    ]
)


def rules_of(spec: ModelSpec, vocabulary_budget: int) -> Structs:
    rules = np.zeros(1, RULES)
    rules["is_textbook"], rules["has_uniform_prior"] = spec.method == "textbook", spec.prior == "uniform"
    rules["smoothing"], rules["min_confidence"] = spec.smoothing, spec.min_confidence
    rules["has_thresholds"], rules["vocabulary_budget"] = bool(spec.thresholds), vocabulary_budget
    rules["half_life"] = spec.half_life if isinstance(spec.half_life, float) else 0
    return rules


class ModelArrays(NamedTuple):
    rules: Structs  # one item: the settings
    vocabulary: Vocabulary
    totals: Totals
    admission: AdmissionFilter
    ids: KnownIds
    tag_sets: TagSets
    former_seeds: Keys  # [:, 2]: a class, and the seed of a name that an alias has turned into its own
    sample: Sample
    fit: Fit
    cache: Cache
