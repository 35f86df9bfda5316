"""Says which words and values made an answer, and names features for people."""

import math
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from streamnb.features.from_dicts import DictReader
from streamnb.features.layout import BERNOULLI, INTERVALS, WORDS
from streamnb.features.paths import value_at
from streamnb.features.tokenize import ITEM_END
from streamnb.features.unicode import CODE
from streamnb.model.batch import Because
from streamnb.model.scratch import OF_THE_PRIOR
from streamnb.model.tables import Tables
from streamnb.settings.model import Number
from streamnb.values import shown

DECISIVE = 1000.0  # stands for the infinite weight of a feature that rules the rival out


def explanation(
    reader: DictReader, tables: Tables, event: Mapping[str, Any], features: int, most: int
) -> list[Because]:
    """The shares of the log-odds between the two leading classes, for the event just scored, strongest first.

    The prior's share comes last if there is room, and then they add up to the whole.
    """
    fields, views, points = tables.layout.fields, tables.layout.views, tables.event.points
    trace = np.nan_to_num(
        tables.space.trace[: features + len(fields) + len(tables.fit.grids)], posinf=DECISIVE, neginf=-DECISIVE
    )
    shares: dict[tuple[str, str], float] = defaultdict(float)

    def value(field: int) -> str:
        if fields["kind"][field] == WORDS:
            return f"length {points[field]:.0f}"
        return shown(value_at(event, reader.names[field]))

    # A stem is credited to its word, since both point at the same letters.
    for k in np.flatnonzero(trace[:features]).tolist():
        _, start, length, view = tables.event.features[k].item()
        field = views["field"][view]
        if views["kind"][view] == INTERVALS:
            name = interval_name(reader.fields[reader.names[field]], int(points[field]))
        else:
            name = readable((tables.event.letters[start : start + length] & CODE).tobytes().decode("utf-32-le"))
        shares[reader.names[field], name] += trace[k]
    for field in np.flatnonzero(trace[features : features + len(fields)]).tolist():
        absent = tables.textbook and views["likelihood"][field] == BERNOULLI
        shares[reader.names[field], "words it lacks" if absent else value(field)] += trace[features + field]
    for (first, second, _), share in zip(tables.fit.grids.tolist(), trace[features + len(fields) :], strict=True):
        both = list(dict.fromkeys((first, second)))
        shares[" & ".join(reader.names[field] for field in both), " & ".join(map(value, both))] += share

    ranked = sorted(
        (Because(*key, float(share)) for key, share in shares.items() if share), key=lambda b: -abs(b.weight)
    )
    return [*ranked, Because(None, "prior", float(tables.space.trace[OF_THE_PRIOR]))][:most]


def readable(folded: str) -> str:
    return unicodedata.normalize("NFC", " ".join(folded.replace(chr(ITEM_END), " ").split()))


def interval_name(field: object, interval: int) -> str:
    edges = [-math.inf, *(field.edges or () if isinstance(field, Number) else ()), math.inf]
    low, high = edges[interval], edges[interval + 1]
    return (
        f"up to {high:g}"
        if low == -math.inf
        else f"over {low:g}"
        if high == math.inf
        else f"over {low:g}, up to {high:g}"
    )
