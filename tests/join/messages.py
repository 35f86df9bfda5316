"""Events and verdicts for tests. A message arrives at its own time, and that is its rank too."""

from streamnb.join.messages import Event, Parts, Verdict


def event(time=0, text="hello", arrived=None):
    rank = (time, time, "events", 0, time)
    return Event(time if arrived is None else arrived, rank, time, Parts(None, text.encode(), None))


def verdict(label, time=0):
    return Verdict(time, (time, time, "feedback", 0, time), label, Parts(None, repr(label).encode(), None))
