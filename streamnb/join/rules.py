"""The rules of matching, with no Kafka, disk or clock: what each event, label, prediction and deadline changes.

Whatever the order of arrival, the labelled events written for an id add up to its latest event under its latest label.
A label never waits for a prediction.
"""

import sys
from typing import NamedTuple, Self

from msgspec.structs import replace

from streamnb.join.messages import FINAL, Feedback, JoinState, PendingEvent, PendingPrediction, milliseconds
from streamnb.join.pairing import paired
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
    prediction: PendingPrediction | None = None


class PartitionJoin:
    """One turn's work on one partition. It counts only once `changes` and `labelled_events` commit together.

    `max_bytes` is the room in a record for an id, its event and its predictions.
    """

    def __init__(self, rules: JoinRules, stored: dict[bytes, JoinState | None], max_bytes: int = sys.maxsize) -> None:
        self.stored = stored  # has every id that the turn touches
        self.changes: dict[bytes, JoinState | None] = {}
        self.labelled_events: list[LabelledEvent] = []
        self.unmatched: list[Feedback] = []
        self.overruled: list[Feedback] = []  # feedback that lost to a label which the event itself came with
        self.matched = 0  # labels that met their event, and corrections of them
        self.defaulted = 0
        self._rules, self._max_bytes = rules, max_bytes

    def add_event(self, id: bytes, event: PendingEvent) -> None:
        state = self._state(id)
        if (known := state.event) is None:
            self.matched += state.waits_for_event
            self._emit_if_changed(id, replace(state, event=event))
        elif event.parts.value == known.parts.value:
            # A repeat teaches nothing, but outranks any edit between the two that has yet to arrive.
            first, latest = min(event.rank, state.first_copy or known.rank), max(event.rank, known.rank)
            if first != latest:
                self._revise(id, state, replace(state, event=replace(known, rank=latest), first_copy=first))
        elif event.rank > known.rank:
            edited = self._store(id, replace(state, event=event, prediction=None, first_copy=None))
            if label := state.emitted_label:
                self._emit(state, None, label)
                self._emit(edited, label, None)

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
            self._emit_if_changed(id, replace(state, feedback=feedback))
        else:
            self._store(id, replace(state, feedback=feedback))

    def add_prediction(self, id: bytes, prediction: PendingPrediction) -> None:
        state = self._state(id)
        if all(prediction.source != known.source for known in state.unpaired):
            self._revise(id, state, replace(state, unpaired=(*state.unpaired, prediction)))

    def advance_to(self, id: bytes, watermark: int) -> None:
        """Apply the default label or expiry if it is due, now that every input has been read up to the watermark."""
        state, rules = self._state(id), self._rules
        since = state.unlabelled_since
        if rules.default_label and state.event and since is not None and since + rules.default_after <= watermark:
            self._emit(state, rules.default_label, None)
            self.changes[id] = replace(state, emitted_label=rules.default_label)
            self.defaulted += 1
        if state is not UNKNOWN and state.arrived + rules.keep <= watermark:
            if state.feedback and state.waits_for_event:
                self.unmatched.append(state.feedback)
            self.changes[id] = None

    def _state(self, id: bytes) -> JoinState:
        return self.changes.get(id, self.stored[id]) or UNKNOWN

    def _store(self, id: bytes, state: JoinState) -> JoinState:
        if state.unpaired:
            state = paired(state, self._max_bytes - len(id))
        if state != self._state(id):
            self.changes[id] = None if state.is_empty else state
        return state

    def _revise(self, id: bytes, old: JoinState, new: JoinState) -> None:
        """Store a state with the same event and label. If that gives a written event its prediction, write it again.

        It goes out as a correction to the same label, which adds nothing even if the worker has forgotten its id.
        """
        new = self._store(id, new)
        if new.emitted_label and new.prediction and new.prediction != old.prediction:
            self._emit(new, new.emitted_label, new.emitted_label)

    def _emit_if_changed(self, id: bytes, state: JoinState) -> None:
        """Store a state that has an event, and write the event if its feedback gives it another label."""
        if not (feedback := state.feedback):
            self._store(id, state)
            return
        label, previous = feedback.label, state.emitted_label
        is_same = _is_same_label(label, previous)
        feedback = Feedback(feedback.arrived, feedback.rank, label, None)
        state = self._store(id, replace(state, feedback=feedback, emitted_label=previous if is_same else label))
        if not is_same:
            self._emit(state, label, previous)

    def _emit(self, state: JoinState, label: str | None, previous: str | None) -> None:
        assert state.event
        self.labelled_events.append(LabelledEvent(state.event, label, previous, state.prediction))


def _is_same_label(one: str | None, other: str | None) -> bool:
    return fold(one) == fold(other) if one and other else one == other
