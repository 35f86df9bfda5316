"""The model as its callers see it: batches in, outcomes out, and the upkeep between."""

import threading
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Self

import numpy as np

from streamnb.errors import BadEvent, Cause
from streamnb.kernels import Ints, Keys, Structs
from streamnb.model import loop, state, upkeep
from streamnb.model.batch import Ask, Batch, Because, Outcome
from streamnb.model.counting.packing import cost
from streamnb.model.decision import empty_results
from streamnb.model.explaining import explanation
from streamnb.model.labels import Labels
from streamnb.model.quality import Quality, Scoreboard
from streamnb.model.reading.features import digests
from streamnb.model.reading.reader import Reader, terminated
from streamnb.model.spec import FieldSpec, ModelSpec
from streamnb.model.state import State
from streamnb.model.summary import Summary, summarise
from streamnb.model.values import fold

PROBES = 32  # labelled events of a batch that are scored for live quality
BUSY, PROBE_EVERY = 256, 8192  # large batches mean a backlog, and then only one in several is sampled
NO_CLASSES = np.full(1, -1)


class Model:
    """Count tables and the method that reads them. Any thread may call it."""

    def __init__(self, fields: Mapping[str, FieldSpec], spec: ModelSpec, *, load_extractors: bool = True) -> None:
        self.fields, self.spec = dict(fields), spec
        self._reader = Reader(fields, textbook=spec.method == "textbook")
        self._labels = Labels(spec)
        self._store = upkeep.Store(self._reader, spec)
        self._scoreboard = Scoreboard()
        self._watching, self._unprobed = False, PROBE_EVERY
        self._lock = threading.RLock()
        if load_extractors:
            _ = self._reader.extractors  # a wrong name should fail now, and not at the first event

    @classmethod
    def restore(
        cls, saved: State, fields: Mapping[str, FieldSpec] | None = None, spec: ModelSpec | None = None
    ) -> Self:
        """A model from its state. Settings that are not given are those it was saved with."""
        saved_fields, saved_spec = state.settings(saved)
        model = cls(fields or saved_fields, spec or saved_spec, load_extractors=fields is not None)
        state.check_settings(saved, model.fields, model.spec)
        state.load(saved, model.fields, model._labels, model._store)
        return model

    def state(self) -> State:
        with self._lock:
            return state.save(self.fields, self.spec, self._labels, self._store)

    @property
    def learned(self) -> int:
        return max(int(self._store.totals.clock["learned"][0]), 0)

    @property
    def features(self) -> int:
        return int(self._store.totals.seen.sum())

    @property
    def memory_bytes(self) -> int:
        """What counts against `memory`: the tables, with the room to copy them, and the sample."""
        with self._lock:
            return int(cost(self._store.vocabulary) / upkeep.VOCABULARY_SHARE)

    def summary(self, top: int = 10) -> Summary:
        with self._lock:
            self._store.refit_if_stale()
            return summarise(self._reader, self._labels, self._store, self.spec, self.memory_bytes, top)

    def watch_quality(self) -> None:
        """From now on, score a few of each batch's labelled events before the batch is learned."""
        self._watching = True

    def quality(self) -> Quality:
        with self._lock:
            return self._scoreboard.report(self._labels.names)

    def process(
        self, batch: Batch, *, learn: bool = True, ask: Ask = Ask.UNLABELLED, top: int = 5, explain: int = 0
    ) -> Outcome:
        """Go through a batch in order, so that each prediction sees every labelled event above it.

        With `learn=False` nothing changes, but every problem that learning would meet is still found. `top=0` lists
        every class.
        """
        if top < 0 or explain < 0:
            raise ValueError("top and explain cannot be negative.")
        with self._lock:
            if self._watching and learn and ask != Ask.ALL and batch.labels is not None:
                self._probe(batch)
            outcome = self._pass(batch, learn, ask, top, explain)
            if learn and ask == Ask.ALL:
                self._scoreboard.add(outcome, keep_all=True)
            return outcome

    def _probe(self, batch: Batch) -> None:
        self._unprobed += len(batch.events)
        if len(batch.events) > BUSY and self._unprobed < PROBE_EVERY:
            return
        self._unprobed = 0
        labelled = [row for row, label in enumerate(batch.labels or ()) if label is not None]
        if (rows := labelled[:: len(labelled) // PROBES + 1]) and len(self._labels.names) > 1 and batch.labels:
            probe = Batch([batch.events[row] for row in rows], [batch.labels[row] for row in rows])
            self._scoreboard.add(self._pass(probe, False, Ask.ALL, 1, 0), keep_all=False)

    def _pass(self, batch: Batch, learn: bool, ask: Ask, top: int, explain: int) -> Outcome:
        problems, spellings = dict[int, BadEvent](), {"": 0}
        cells = self._reader.cells(batch.events, problems)
        lessons, classes = np.zeros(len(batch.events), loop.LESSON), NO_CLASSES
        if batch.labels is not None or batch.previous is not None:
            self._read_labels(batch, learn, lessons, spellings, problems)
            classes = np.array([self._labels.number(spelling) for spelling in spellings])
        if problems:
            lessons["status"][list(problems)] = loop.REFUSED
        most = max(len(self._labels.names) + len(spellings) - 1, 1)
        results = empty_results(len(lessons) if ask else 0, min(top or most, most))
        cursor, because = np.zeros(7, np.int64), dict[int, list[Because]]()

        store = self._store
        while stop := loop.run(store.box, *cells, lessons, classes, cursor, learn, int(ask), explain > 0, *results):
            row = int(cursor[loop.NEXT_ROW])
            if stop == loop.NEW_CLASS:
                self._add_classes(lessons, row, list(spellings), classes, problems)
            elif stop == loop.NO_ROOM:
                store.grow(int(cursor[loop.FEATURES]))
            elif stop == loop.FAR_FUTURE:
                store.move_origin(lessons["time"][row])
            elif stop == loop.STALE_FIT:
                store.refit_if_stale()
            elif stop == loop.EXPLAINED:
                because[row] = explanation(self._reader, store, batch.events[row], int(cursor[loop.FEATURES]), explain)
            else:
                store.tidy()

        _, _, _, predicted, taught, faults, _ = cursor.tolist()
        if faults:
            for row in np.flatnonzero(lessons["status"] > 0).tolist():
                problems[row] = self._reader.problem(batch.events[row], *lessons[["status", "culprit"]][row].item())
        if taught:
            self._tally_spellings(lessons, list(spellings), classes)
        facts, figures, ranked, chances = results
        if predicted < len(ranked):
            facts, figures, ranked, chances = (
                facts[:, :predicted],
                figures[:, :predicted],
                ranked[:predicted],
                chances[:predicted],
            )
        return Outcome(
            dict(sorted(problems.items())) if problems else problems, taught, self._labels.names,
            facts[0], facts[1], facts[2], facts[3], facts[4], figures[0], figures[1], ranked, chances,
            [because.get(row, []) for row in facts[0].tolist()] if explain else None,
        )  # fmt: skip

    def _read_labels(
        self, batch: Batch, learn: bool, lessons: Structs, spellings: dict[str, int], problems: dict[int, BadEvent]
    ) -> None:
        half_life = self.spec.half_life
        if batch.labels is not None:
            lessons["label"] = self._labels.encode(batch.labels, spellings, problems)
        if batch.previous is not None:
            lessons["previous"] = self._labels.encode(batch.previous, spellings, problems)
            if isinstance(half_life, float):
                problem = "A half-life that counts events cannot tell how much of the corrected event is left."
                refusal = BadEvent(Cause.REFUSED_CORRECTION, problem, 'Give half_life as a duration, such as "30d".')
                problems |= dict.fromkeys(np.flatnonzero(lessons["previous"]).tolist(), refusal)
        if not learn or len(spellings) == 1:
            return
        if batch.ids is not None:
            lessons["id"] = _digests(batch.ids)
        if isinstance(half_life, timedelta):
            if batch.times is None or not np.isfinite(batch.times[(lessons["label"] | lessons["previous"]) > 0]).all():
                raise ValueError("With a half-life by time, each labelled event needs its time.")
            lessons["time"] = batch.times / half_life.total_seconds()

    def _add_classes(
        self, lessons: Structs, row: int, spellings: list[str], classes: Ints, problems: dict[int, BadEvent]
    ) -> None:
        """A class is made only for an event that is otherwise sound, so bad events cannot use up the limit."""
        for code in lessons[["previous", "label"]][row].item():
            if code and (spelling := spellings[code]) and self._labels.number(spelling) < 0:
                if problem := self._labels.objection(spelling):
                    problems[row], lessons["status"][row] = problem, loop.REFUSED
                    return
                self._labels.add(spelling)
                self._store.add_class(fold(spelling), self._labels.threshold(spelling))
            classes[code] = self._labels.number(spellings[code])

    def _tally_spellings(self, lessons: Structs, spellings: list[str], classes: Ints) -> None:
        taught = lessons["status"] == loop.TAUGHT
        gains, losses = (np.bincount(lessons[key][taught], minlength=len(classes)) for key in ("label", "previous"))
        changes = gains - losses
        for spelling, number, change in zip(spellings, classes.tolist(), changes.tolist(), strict=True):
            if number >= 0 and change:
                self._labels.tally(number, spelling, change)


def _digests(ids: Sequence[Any]) -> Keys:
    out = np.empty(len(ids), np.uint64)
    try:
        text = terminated(ids)
    except TypeError:
        text = terminated(["" if id is None else str(id) for id in ids])
    digests(text, out)
    return out
