"""A pass over one event, kept from one prediction to the next, since making it would cost more than the prediction."""

import struct
from collections.abc import Iterable

import numpy as np

from streamnb.features.sources import DictEvents
from streamnb.model.batch import PREDICTION, RANKED_CLASS, Ask
from streamnb.model.batch_pass import BatchPass
from streamnb.model.request import NO_TENANTS, Request, room_for
from streamnb.model.targets import NO_TARGETS

NO_EVENTS = DictEvents()
RankedClasses = Iterable[tuple[int, float]]

# These give what numpy's item() and tolist() would, in a third of the time.
read_prediction = struct.Struct("".join(PREDICTION[name].char for name in PREDICTION.names or ())).unpack
read_ranked = struct.Struct("".join(RANKED_CLASS[name].char for name in RANKED_CLASS.names or ())).iter_unpack


class SinglePass(BatchPass):
    def __init__(self, listed: int, explain: int) -> None:
        predictions, ranked, tags = room_for(1, listed)
        no_labels = NO_TARGETS.table, NO_TARGETS.spellings
        request = Request(
            *no_labels, predictions, ranked, tags, NO_TENANTS, NO_TENANTS, 0, int(Ask.UNLABELLED), int(explain)
        )
        super().__init__(NO_EVENTS, NO_TARGETS, request)
        self.listed, self.explain = listed, explain
        self.prediction_bytes, self.ranked_bytes = predictions.view(np.uint8).data, ranked.view(np.uint8).data
