"""The rules of matching, with no Kafka, disk or clock: what each event, verdict and deadline changes.

Whatever the order of arrival, an id's lessons add up to its latest event under its latest verdict.
"""

from typing import NamedTuple

from msgspec.structs import replace

from streamnb.join.messages import FINAL, Feedback, JoinState, PendingEvent
from streamnb.values import fold

UNKNOWN = JoinState()


class JoinRules(NamedTuple):
    keep: int  # milliseconds
    default_label: str | None = None
    default_after: int = 0


class LabelledEvent(NamedTuple):
    """A labelled event to write. With `previous` it is a correction."""

    event: PendingEvent
    label: str | None
    previous: str | None


class Matches:
    """One turn's work on one partition. Nothing lasts unless its `changes` are committed with its `lessons`."""

    def __init__(self, rules: JoinRules, stored: dict[bytes, JoinState | None]) -> None:
        self.stored = stored  # has every id that the turn touches
        self.changes: dict[bytes, JoinState | None] = {}
        self.labelled_events: list[LabelledEvent] = []
        self.unmatched: list[Feedback] = []
        self.overruled: list[Feedback] = []  # by a label that the event itself came with
        self._rules = rules

    def add_event(self, id: bytes, event: PendingEvent) -> None:
        entry = self._entry(id)
        if (known := entry.event) is None:
            self._settle(id, event, entry.feedback, None)
        elif event.rank <= known.rank:
            return
        elif event.parts.value == known.parts.value:
            # A repeat teaches nothing, but outranks any edit between the two that has yet to arrive.
            self.changes[id] = replace(entry, event=replace(known, rank=event.rank))
        else:
            if entry.taught:
                self.labelled_events += (
                    LabelledEvent(known, None, entry.taught),
                    LabelledEvent(event, entry.taught, None),
                )
            self.changes[id] = replace(entry, event=event)

    def add_feedback(self, id: bytes, feedback: Feedback) -> None:
        entry = self._entry(id)
        if known := entry.feedback:
            loser, winner = (feedback, known) if feedback.rank <= known.rank else (known, feedback)
            if winner.rank == FINAL and loser.original:
                self.overruled.append(loser)
            if winner is known:
                return
        if entry.event:
            self._settle(id, entry.event, feedback, entry.taught)
        else:
            self.changes[id] = JoinState(None, feedback)

    def age(self, id: bytes, watermark: int) -> None:
        """Do what is due, now that every input has been read up to `horizon`."""
        entry, rules = self._entry(id), self._rules
        since = entry.unlabelled_since
        if rules.default_label and entry.event and since is not None and since + rules.default_after <= watermark:
            self.labelled_events.append(LabelledEvent(entry.event, rules.default_label, None))
            self.changes[id] = replace(entry, taught=rules.default_label)
        if entry is not UNKNOWN and entry.arrived + rules.keep <= watermark:
            if entry.feedback and entry.feedback.label and not entry.event:
                self.unmatched.append(entry.feedback)
            self.changes[id] = None

    def _entry(self, id: bytes) -> JoinState:
        return self.changes.get(id, self.stored[id]) or UNKNOWN

    def _settle(self, id: bytes, event: PendingEvent, feedback: Feedback | None, taught: str | None) -> None:
        if feedback:
            label = feedback.label
            changed = fold(label) != fold(taught) if label and taught else label != taught
            if changed:
                self.labelled_events.append(LabelledEvent(event, label, taught))
                taught = label
            feedback = Feedback(feedback.arrived, feedback.rank, label, None)
        self.changes[id] = JoinState(event, feedback, taught)
