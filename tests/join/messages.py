"""Events and feedback for tests. A message arrives at its own time, and that is its rank too."""

from streamnb.join.messages import Feedback, PendingEvent, RecordParts


def event(time=0, text="hello", arrived=None):
    rank = (time, time, "events", 0, time)
    return PendingEvent(time if arrived is None else arrived, rank, time, RecordParts(None, text.encode(), None))


def feedback(label, time=0):
    return Feedback(time, (time, time, "feedback", 0, time), label, RecordParts(None, repr(label).encode(), None))
