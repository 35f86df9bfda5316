"""The rules of matching, with no Kafka, disk or clock: what each event, verdict and deadline changes.

Whatever the order of arrival, an id's lessons add up to its latest event under its latest verdict.
"""

from typing import NamedTuple

from msgspec.structs import replace

from streamnb.join.messages import FINAL, Entry, Event, Verdict
from streamnb.model.values import fold

UNKNOWN = Entry()


class Rules(NamedTuple):
    keep: int  # milliseconds
    default_label: str | None = None
    default_after: int = 0


class Lesson(NamedTuple):
    """A labelled event to write. With `previous` it is a correction."""

    event: Event
    label: str | None
    previous: str | None


class Ledger:
    """One turn's work on one partition. Nothing lasts unless its `changes` are committed with its `lessons`."""

    def __init__(self, rules: Rules, stored: dict[bytes, Entry | None]) -> None:
        self.stored = stored  # has every id that the turn touches
        self.changes: dict[bytes, Entry | None] = {}
        self.lessons: list[Lesson] = []
        self.unmatched: list[Verdict] = []
        self.overruled: list[Verdict] = []  # by a label that the event itself came with
        self._rules = rules

    def add_event(self, id: bytes, event: Event) -> None:
        entry = self._entry(id)
        if (known := entry.event) is None:
            self._settle(id, event, entry.verdict, None)
        elif event.rank <= known.rank:
            return
        elif event.parts.value == known.parts.value:
            # A repeat teaches nothing, but outranks any edit between the two that has yet to arrive.
            self.changes[id] = replace(entry, event=replace(known, rank=event.rank))
        else:
            if entry.taught:
                self.lessons += Lesson(known, None, entry.taught), Lesson(event, entry.taught, None)
            self.changes[id] = replace(entry, event=event)

    def add_verdict(self, id: bytes, verdict: Verdict) -> None:
        entry = self._entry(id)
        if known := entry.verdict:
            loser, winner = (verdict, known) if verdict.rank <= known.rank else (known, verdict)
            if winner.rank == FINAL and loser.original:
                self.overruled.append(loser)
            if winner is known:
                return
        if entry.event:
            self._settle(id, entry.event, verdict, entry.taught)
        else:
            self.changes[id] = Entry(None, verdict)

    def age(self, id: bytes, horizon: int) -> None:
        """Do what is due, now that every input has been read up to `horizon`."""
        entry, rules = self._entry(id), self._rules
        since = entry.unlabelled_since
        if rules.default_label and entry.event and since is not None and since + rules.default_after <= horizon:
            self.lessons.append(Lesson(entry.event, rules.default_label, None))
            self.changes[id] = replace(entry, taught=rules.default_label)
        if entry is not UNKNOWN and entry.arrived + rules.keep <= horizon:
            if entry.verdict and entry.verdict.label and not entry.event:
                self.unmatched.append(entry.verdict)
            self.changes[id] = None

    def _entry(self, id: bytes) -> Entry:
        return self.changes.get(id, self.stored[id]) or UNKNOWN

    def _settle(self, id: bytes, event: Event, verdict: Verdict | None, taught: str | None) -> None:
        if verdict:
            label = verdict.label
            changed = fold(label) != fold(taught) if label and taught else label != taught
            if changed:
                self.lessons.append(Lesson(event, label, taught))
                taught = label
            verdict = Verdict(verdict.arrived, verdict.rank, label, None)
        self.changes[id] = Entry(event, verdict, taught)
