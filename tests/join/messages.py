"""Events, predictions and feedback for tests. A message arrives at its own time, and that is its rank too."""

from streamnb.join.messages import Feedback, PendingEvent, PendingPrediction, RecordParts


def event(time=0, text="hello", arrived=None, partition=0):
    rank = (time, time, "events", partition, time)
    return PendingEvent(time if arrived is None else arrived, rank, time, RecordParts(None, text.encode(), None))


def prediction(answered, text=None):
    source = answered.rank[2:]
    return PendingPrediction(answered.arrived, source, text or repr(source).encode())


def feedback(label, time=0):
    return Feedback(time, (time, time, "feedback", 0, time), label, RecordParts(None, repr(label).encode(), None))
