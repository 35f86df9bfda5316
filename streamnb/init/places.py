"""Finds the envelope, the label, the id and the time in sample events: the [event] settings."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import structlog

from streamnb.errors import BadEvent
from streamnb.files.header import plain_name
from streamnb.files.lines import printable
from streamnb.files.numbers import MISSING
from streamnb.init.columns import MOSTLY, SampledColumn, columns_of
from streamnb.init.dates import possible_orders
from streamnb.init.label import find_label, label_wrapper
from streamnb.init.sample import EventSample
from streamnb.init.tags import find_tags
from streamnb.values import spell
from streamnb.wire.decode.envelopes import is_update, open_envelope
from streamnb.wire.decode.values import Event, as_object

HEADERS = ["label", "Label", "x-label", "X-Label", "verdict", "class", "id", "ce_id", "ce_time"]
WRAPPERS = ["payload", "data", "body", "message", "Message", "event", "detail", "value", "record"]
PLACEHOLDERS = {"unassigned", "unlabelled", "unlabeled", "pending", "tbd", *MISSING} - {"none"}


class Setting(NamedTuple):
    key: str
    value: str | list[str]
    reason: str


class Places(NamedTuple):
    settings: list[Setting]
    columns: list[SampledColumn]  # what is left to be a field
    labels: dict[int, str]
    rows: list[int]  # the sample's events, without deletes
    has_tags: bool = False  # then `labels` has one of each event's


def find_places(sample: EventSample, label: str | None) -> Places:
    root, kinds = ([], []) if sample.is_table else _root(sample.values)
    settings = [Setting("root", ".".join(root), " inside ".join(reversed(kinds)))] if root else []
    opened = {row: found for row, value in enumerate(sample.values) if (found := _opened(value, root))}
    columns = columns_of([opened[row][0] if row in opened else {} for row in range(len(sample.values))])
    for name in columns.keys() & (sample.values[0] if sample.is_table else ()):
        columns[name].is_cells = True
    outside = [
        {**near, "@value": value} if root else near for near, value in zip(sample.metadata, sample.values, strict=True)
    ]
    metadata = columns_of([found if row in opened else {} for row, found in enumerate(outside)])

    if answers := [name for name in columns if _is_an_answer(name) and plain_name(name) != plain_name(label or "")]:
        settings.append(Setting("prediction", answers[0].split(".")[0], "the answer that was given; never evidence"))
        columns = {name: column for name, column in columns.items() if name not in answers}
    tags = find_tags(columns, label)
    labels, reason = (tags, "a list of tags") if tags else find_label(columns, metadata, label)
    columns.pop(labels.name, None)
    if not labels.name.startswith("@") and (wrapper := label_wrapper(labels, label)):
        reason += f", and all else in {wrapper} comes with it"
        columns = {name: column for name, column in columns.items() if not f"{name}.".startswith(f"{wrapper}.")}
    known = {row: text for row, text in labels.texts.items() if tags or text not in PLACEHOLDERS}
    settings.append(Setting("label", labels.name, f"{reason}: {_classes(labels, known)}"))
    if blanks := {text: spell(labels.values[row]) for row, text in labels.texts.items() if row not in known}:
        settings.append(Setting("no_label", list(blanks.values()), "these look like placeholders, not classes"))
    if identifier := _identifier(columns, metadata):
        columns.pop(identifier.name, None)
        settings.append(Setting("id", identifier.name, "copied into each prediction"))
    settings += _time(columns, metadata)
    if root[-1:] == ["after"] and any(is_update(held) and not held.get("before") for _, held in opened.values()):
        reason = 'updates have no "before", so an edited row counts again; REPLICA IDENTITY FULL would mend that'
        settings.append(Setting("updates", "add", reason))
    return Places(settings, list(columns.values()), known, list(opened), tags is not None)


def _is_an_answer(name: str) -> bool:
    return plain_name(name.split(".")[0]) == "prediction"


def _opened(value: Event, root: list[str]) -> tuple[Event, Event] | None:
    with suppress(BadEvent):
        event, envelope = open_envelope(value, root)
        return None if event is None else (event, envelope)
    return None


def _root(values: list[Event]) -> tuple[list[str], list[str]]:
    """The path to the event, and the kind of each envelope on the way."""
    root: list[str] = []
    kinds: list[str] = []
    while values and len(root) < 8:
        step, count = Counter(map(_envelope, values)).most_common(1)[0]
        if step is None or 2 * count <= len(values):
            break
        root.append(step[0])
        kinds.append(step[1])
        values = [found[0] for value in values if (found := _opened(value, [step[0]]))]
    return root, kinds


def _envelope(value: Event) -> tuple[str, str] | None:
    if "schema" in value and "payload" in value:
        return "payload", "a Kafka Connect envelope"
    if "op" in value and ("after" in value or "before" in value):
        return "after", "a Debezium change"
    if "specversion" in value:
        return "data", "a CloudEvent"
    # A producer's own wrapper counts only if nothing beside it could be the label or evidence.
    names = [name for name in value if name not in ("id", "key", "meta", "metadata", "timestamp", "time", "version")]
    if len(names) == 1 and names[0] in WRAPPERS:
        with suppress(BadEvent):
            as_object(value[names[0]])
            return names[0], "a wrapper"
    return None


def _classes(labels: SampledColumn, known: dict[int, str]) -> str:
    spellings = {text: spell(labels.values[row]) for row, text in known.items()}
    counts = Counter(known.values())
    commonest = [f"{spellings[text][:40]} {count / len(known):.0%}" for text, count in counts.most_common(3)]
    return ", ".join(commonest) + (f" and {len(counts) - 3:,} more" if len(counts) > 3 else "")


def _identifier(columns: dict[str, SampledColumn], metadata: dict[str, SampledColumn]) -> SampledColumn | None:
    """Without one, the record's key serves."""
    named = [column for column in columns.values() if column.words[-1] in ("id", "uuid", "guid") and column.texts]
    plain = [column for column in named if column.unwrapped_name.lower() in ("id", "_id")]
    unique = [column for column in named if column.distinct > MOSTLY * len(column.values)]
    outside = [metadata[name] for name in ("@value.id", "@header.ce_id", "@header.id") if name in metadata]
    return next((column for column in (*plain, *unique, *outside) if column.texts), None)


def _time(columns: dict[str, SampledColumn], metadata: dict[str, SampledColumn]) -> list[Setting]:
    """The first column of times that can be read in just one way."""
    outside = [metadata[name] for name in ("@value.time", "@header.ce_time") if name in metadata]
    for column in (*columns.values(), *outside):
        orders = possible_orders(column.values.values()) if column.is_time else []
        if len(orders) == 1:
            time = Setting("time", column.name, "tells the newer of two labels, and ages events under a half-life")
            return [time, Setting("date_order", orders[0], "only so are all its values dates")] if orders[0] else [time]
        if orders:
            warning = (
                "Either the day or the month could come first. To use these dates, set [event] time and date_order"
            )
            structlog.get_logger().warning(warning, column=printable(column.name))
    return []
