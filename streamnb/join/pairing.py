"""Pairs an id's event with the prediction that answered it, whichever of them the join reads first.

A prediction names the record that it answered, so an edited event never inherits the answer to its earlier values. Of
an event that was sent several times, the first copy's answer counts, since a later copy may have been answered after
its label was learned. Another copy's answer stands in until that one comes.
"""

from msgspec.structs import replace

from streamnb.join.messages import JoinState, PendingPrediction, RecordPosition

MAX_UNPAIRED = 8  # for one id
PREDICTION_OVERHEAD = 300  # bytes, besides its text: its source, and the name of its place


def paired(state: JoinState, max_bytes: int) -> JoinState:
    """The state with its event's prediction in place, and without those that can no longer be needed.

    Predictions are the first thing to give way, so that the state and its labelled event stay within `max_bytes`.
    """
    prediction, unpaired = state.prediction, state.unpaired
    if state.event:
        latest = state.event.rank[2:]
        first = state.first_copy[2:] if state.first_copy else latest
        by_source = {each.source: each for each in (*unpaired, prediction) if each}
        prediction = by_source.get(first) or prediction or by_source.get(latest)
        unpaired = tuple(each for each in unpaired if _is_ahead(each.source, first) and _is_ahead(each.source, latest))
    if len(unpaired) > MAX_UNPAIRED:  # the first is a repeated event's, and the last an edited event's
        unpaired = (unpaired[0], *unpaired[1 - MAX_UNPAIRED :])

    room = max_bytes - state.record_bytes
    if prediction and _size(prediction) > room:
        prediction = None
    while unpaired and sum(map(_size, filter(None, (prediction, *unpaired)))) > room:
        unpaired = unpaired[:-1]
    return replace(state, prediction=prediction, unpaired=unpaired)


def _is_ahead(source: RecordPosition, read: RecordPosition) -> bool:
    """Whether a record may be yet to come, given one that has been read. Each partition is read in order."""
    return source[2] > read[2] or source[:2] != read[:2]


def _size(prediction: PendingPrediction) -> int:
    return 2 * len(prediction.text) + PREDICTION_OVERHEAD  # inside a key, any character may need an escape
