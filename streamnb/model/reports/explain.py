"""Says which words and values made an answer, and names features for people."""

import math
import unicodedata
from collections import defaultdict

import numpy as np

from streamnb.arrays import Floats
from streamnb.features.layout import BERNOULLI, INTERVALS, WORDS
from streamnb.features.schema import Schema
from streamnb.features.sources import EventSource
from streamnb.features.tokenize import ITEM_END
from streamnb.features.unicode import CODE
from streamnb.model.batch import Because
from streamnb.model.scratch import ScratchArrays
from streamnb.settings.model import Number
from streamnb.values import shown

DECISIVE = 1000.0  # stands for the infinite weight of a feature that rules the rival out


def explanation(schema: Schema, scratch: ScratchArrays, source: EventSource, event: int) -> list[Because]:
    """The shares of the log-odds between the two leading classes, for the event just traced, strongest first.

    The shares of doubt and of the prior come last, and with those they add up to the whole.
    """
    fields, views, values, trace = (
        schema.layout.fields,
        schema.layout.views,
        scratch.event.values,
        scratch.scoring.trace,
    )
    shares: dict[tuple[str, str], float] = defaultdict(float)
    first_names: dict[int, str] = {}  # by field

    def value_of(field: int) -> str:
        if math.isnan(values[field]):
            return "missing"
        if fields["kind"][field] == WORDS:
            return f"length {values[field]:.0f}"
        if fields["kind"][field] == INTERVALS:
            return interval_name(schema.fields[schema.names[field]], int(values[field]))
        return first_names.get(field) or shown(source.value(event, schema.names[field]))

    # A stem is credited to its word, since both point at the same letters.
    for k, share in _nonzero(trace.by_feature[: trace.comparison["features"][0]]):
        _, start, length, view = scratch.event.features[k].item()
        field = views["field"][view]
        if views["kind"][view] == INTERVALS:
            name = value_of(field)
        else:
            name = readable((scratch.event.letters[start : start + length] & CODE).tobytes().decode("utf-32-le"))
        shares[schema.names[field], name] += share
        first_names.setdefault(field, name)
    for field, share in _nonzero(trace.by_field):
        is_absences = schema.textbook and views["likelihood"][field] == BERNOULLI
        shares[schema.names[field], "words it lacks" if is_absences else value_of(field)] += share
    for slot, share in _nonzero(trace.by_vector):
        shares[schema.vector_fields[slot].name, "its vector"] += share

    causes = [Because(field, feature, share) for (field, feature), share in shares.items() if share]
    doubt = [Because(None, "unfamiliar text", share) for _, share in _nonzero(trace.doubt)]
    return [
        *sorted(causes, key=lambda cause: -abs(cause.weight)),
        *doubt,
        Because(None, "prior", float(trace.prior[0])),
    ]


def _nonzero(shares: Floats) -> list[tuple[int, float]]:
    finite = np.nan_to_num(shares, posinf=DECISIVE, neginf=-DECISIVE)
    return [(index, share) for index, share in enumerate(finite.tolist()) if share]


def readable(folded: str) -> str:
    return unicodedata.normalize("NFC", " ".join(folded.replace(chr(ITEM_END), " ").split()))


def interval_name(field: object, interval: int) -> str:
    edges = [-math.inf, *(field.edges or () if isinstance(field, Number) else ()), math.inf]
    low, high = edges[interval], edges[interval + 1]
    if low == -math.inf:
        return f"up to {high:g}"
    return f"over {low:g}" if high == math.inf else f"over {low:g}, up to {high:g}"
