"""What a Classifier is given, as lists and dictionaries: events, labels and times, from iterables or data frames."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from datetime import date, datetime
from itertools import islice
from operator import countOf
from time import time as now
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from streamnb.arrays import Floats
from streamnb.errors import Cause, Problem
from streamnb.values import is_missing, quoted
from streamnb.wire.decode.dates import AmbiguousDate, NotATime
from streamnb.wire.decode.times import seconds

if TYPE_CHECKING:
    import narwhals as nw
    from narwhals.typing import IntoDataFrame

EventMapping = Mapping[str, Any]
ManyEvents: TypeAlias = "Iterable[EventMapping] | IntoDataFrame"
Time = date | np.datetime64 | float | str | None

CHUNK = 1024  # events handled at a time, few enough to stay in the CPU's cache
NO_TIME = Problem(
    Cause.WRONG_TYPE,
    "The event's time is missing, and a half-life by time needs it.",
    "Fill in the gaps among the times, or leave those events out.",
)


def chunks(events: ManyEvents, *others: Iterable[Any] | None) -> Iterator[tuple[Any, ...]]:
    """The events a chunk at a time, each with as many items of the other iterables."""
    given: list[Any] = [events, *others]
    if any(isinstance(items, str | Mapping) for items in given):
        raise TypeError("Pass a list of events, and a list with a label for each.")
    iterators = [_rows(events), *(None if items is None else _items(items) for items in others)]
    sizes = {len(items) for items in given if isinstance(items, Sized)}
    while True:
        chunk = tuple(iterator and list(islice(iterator, CHUNK)) for iterator in iterators)
        if len(sizes) > 1 or len({len(part) for part in chunk if isinstance(part, list)}) > 1:
            raise ValueError("There must be one label, and one time if any are given, for each event.")
        if not chunk[0]:
            return
        yield chunk


def checked(events: list[EventMapping]) -> list[EventMapping]:
    if countOf(map(type, events), dict) == len(events):
        return events
    for kind in set(map(type, events)):
        if not issubclass(kind, Mapping):
            raise TypeError(f'An event is a dict such as {{"text": "hello"}}, not a {kind.__name__}.')
    return events


def read_times(times: list[Time], *, required: bool) -> tuple[Floats, dict[int, Problem]]:
    """Seconds since 1970, or zero where there is no time, and by row the problems.

    A time from the future counts as now, or it would make every other event ancient.
    """
    stated, problems = [], {}
    for row, time in enumerate(times):
        moment = 0.0
        if not is_missing(time):
            try:
                moment = seconds(time if type(time) in (datetime, float, int) else str(time))
            except NotATime as error:
                remedy = "Pass a datetime, or write it as 2024-05-31." if type(error) is AmbiguousDate else error.remedy
                problems[row] = Problem(Cause.WRONG_TYPE, f"The time is {quoted(time)}, {error.why}.", remedy)
        elif required:
            problems[row] = NO_TIME
        stated.append(moment)
    return np.array(stated).clip(max=now()), problems


def _rows(events: ManyEvents) -> Iterator[Any]:
    if (frame := _as_frame(events)) is None:
        return iter(cast(Iterable[Any], events))
    names = list(map(str, frame.columns))  # pandas also names columns with numbers
    return (dict(zip(names, row, strict=True)) for row in frame.iter_rows())


def _items(items: Iterable[Any]) -> Iterator[Any]:
    if (frame := _as_frame(items)) is None:
        return iter(items)
    if len(frame.columns) != 1:
        raise TypeError('Labels and times are one column each, such as frame["label"].')
    return (row[0] for row in frame.iter_rows())


def _as_frame(given: Any) -> "nw.DataFrame[Any] | None":
    if isinstance(given, list | tuple | Iterator | np.ndarray):  # so that only a frame waits for the import
        return None
    import narwhals as nw

    frame = nw.from_native(given, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("A lazy frame has no rows yet. Pass frame.collect().")
    return frame if isinstance(frame, nw.DataFrame) else None
