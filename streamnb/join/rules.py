"""The rules of matching, with no Kafka, disk or clock: what each event, feedback record and deadline changes.

Whatever the order of arrival, the labelled events written for an id add up to its latest event under its latest label.
"""

from typing import NamedTuple, Self

from msgspec.structs import replace

from streamnb.join.messages import FINAL, Feedback, JoinState, PendingEvent, milliseconds
from streamnb.settings.join import JoinSettings
from streamnb.values import fold

UNKNOWN = JoinState()


class JoinRules(NamedTuple):
    keep: int  # milliseconds
    default_label: str | None = None
    default_after: int = 0

    @classmethod
    def of(cls, join: JoinSettings) -> Self:
        default_after = milliseconds(join.default_after) if join.default_after else 0
        return cls(milliseconds(join.keep), join.default_label, default_after)


class LabelledEvent(NamedTuple):
    """A labelled event to write. With `previous` it is a correction."""

    event: PendingEvent
    label: str | None
    previous: str | None


class PartitionJoin:
    """One turn's work on one partition. It counts only once `changes` and `labelled_events` commit together."""

    def __init__(self, rules: JoinRules, stored: dict[bytes, JoinState | None]) -> None:
        self.stored = stored  # has every id that the turn touches
        self.changes: dict[bytes, JoinState | None] = {}
        self.labelled_events: list[LabelledEvent] = []
        self.unmatched: list[Feedback] = []
        self.overruled: list[Feedback] = []  # feedback that lost to a label which the event itself came with
        self.matched = 0  # labels that met their event, and corrections of them
        self.defaulted = 0
        self._rules = rules

    def add_event(self, id: bytes, event: PendingEvent) -> None:
        state = self._state(id)
        if (known := state.event) is None:
            self.matched += state.waits_for_event
            self._emit_if_changed(id, event, state.feedback, None)
        elif event.rank <= known.rank:
            return
        elif event.parts.value == known.parts.value:
            # A repeat emits nothing, but outranks any edit between the two that has yet to arrive.
            self.changes[id] = replace(state, event=replace(known, rank=event.rank))
        else:
            if state.emitted_label:
                self.labelled_events += (
                    LabelledEvent(known, None, state.emitted_label),
                    LabelledEvent(event, state.emitted_label, None),
                )
            self.changes[id] = replace(state, event=event)

    def add_feedback(self, id: bytes, feedback: Feedback) -> None:
        state = self._state(id)
        if known := state.feedback:
            loser, winner = (feedback, known) if feedback.rank <= known.rank else (known, feedback)
            if winner.rank == FINAL and loser.original:
                self.overruled.append(loser)
            if winner is known:
                return
        if state.event:
            self.matched += feedback.rank != FINAL and not (known and _is_same_label(known.label, feedback.label))
            self._emit_if_changed(id, state.event, feedback, state.emitted_label)
        else:
            self.changes[id] = JoinState(None, feedback)

    def advance_to(self, id: bytes, watermark: int) -> None:
        """Apply the default label or expiry if it is due, now that every input has been read up to the watermark."""
        state, rules = self._state(id), self._rules
        since = state.unlabelled_since
        if rules.default_label and state.event and since is not None and since + rules.default_after <= watermark:
            self.labelled_events.append(LabelledEvent(state.event, rules.default_label, None))
            self.changes[id] = replace(state, emitted_label=rules.default_label)
            self.defaulted += 1
        if state is not UNKNOWN and state.arrived + rules.keep <= watermark:
            if state.feedback and state.waits_for_event:
                self.unmatched.append(state.feedback)
            self.changes[id] = None

    def _state(self, id: bytes) -> JoinState:
        return self.changes.get(id, self.stored[id]) or UNKNOWN

    def _emit_if_changed(
        self, id: bytes, event: PendingEvent, feedback: Feedback | None, emitted_label: str | None
    ) -> None:
        if feedback:
            label = feedback.label
            if not _is_same_label(label, emitted_label):
                self.labelled_events.append(LabelledEvent(event, label, emitted_label))
                emitted_label = label
            feedback = Feedback(feedback.arrived, feedback.rank, label, None)
        self.changes[id] = JoinState(event, feedback, emitted_label)


def _is_same_label(one: str | None, other: str | None) -> bool:
    return fold(one) == fold(other) if one and other else one == other
