"""Finds the envelope, the label, the id and the time in sample events: the [event] settings."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from streamnb.errors import BadEvent, SettingsError
from streamnb.files.header import plain_name
from streamnb.files.numbers import MISSING
from streamnb.init.columns import MOSTLY, SampledColumn, columns_of
from streamnb.init.sample import EventSample
from streamnb.limits import MAX_CLASSES, MAX_LABEL_LENGTH
from streamnb.values import spell
from streamnb.wire.decode.envelopes import describe_keys, is_update, open_envelope
from streamnb.wire.decode.times import seconds
from streamnb.wire.decode.values import Event, as_object

# The likeliest first.
LABEL_NAMES = [
    *("label", "target", "class", "verdict", "y", "outcome", "truth", "groundtruth"),
    *("isspam", "spam", "isfraud", "fraud", "intent", "sentiment", "category", "topic", "tag", "result"),
]
HEADERS = ["label", "Label", "x-label", "X-Label", "verdict", "class", "id", "ce_id", "ce_time"]
WRAPPERS = ["payload", "data", "body", "message", "Message", "event", "detail", "value", "record"]
PLACEHOLDERS = {"unassigned", "unlabelled", "unlabeled", "pending", "tbd", *MISSING} - {"none"}
SERIAL_DAYS = 100_000  # a smaller time is a count of days, not of seconds


class Setting(NamedTuple):
    key: str
    value: str | list[str]
    reason: str


class Places(NamedTuple):
    settings: list[Setting]
    columns: list[SampledColumn]  # what is left to be a field
    labels: dict[int, str]
    rows: list[int]  # the sample's events, without deletes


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
    labels, reason = _label(columns, metadata, label)
    columns.pop(labels.name, None)
    known = {row: text for row, text in labels.texts.items() if text not in PLACEHOLDERS}
    settings.append(Setting("label", labels.name, f"{reason}: {_classes(labels, known)}"))
    if blanks := {text: spell(labels.values[row]) for row, text in labels.texts.items() if row not in known}:
        settings.append(Setting("no_label", list(blanks.values()), "these look like placeholders, not classes"))
    if identifier := _identifier(columns, metadata):
        columns.pop(identifier.name, None)
        settings.append(Setting("id", identifier.name, "copied into each prediction"))
    if time := _time(columns, metadata):
        settings.append(Setting("time", time.name, "tells the newer of two labels, and ages events under a half-life"))
    if root[-1:] == ["after"] and any(is_update(held) and not held.get("before") for _, held in opened.values()):
        reason = 'updates have no "before", so an edited row counts again; REPLICA IDENTITY FULL would mend that'
        settings.append(Setting("updates", "add", reason))
    return Places(settings, list(columns.values()), known, list(opened))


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


def _label(
    columns: dict[str, SampledColumn], metadata: dict[str, SampledColumn], asked: str | None
) -> tuple[SampledColumn, str]:
    everywhere = [column for column in (*columns.values(), *metadata.values()) if column.texts]
    if asked:
        named = [column for column in everywhere if column.name == asked]
        named += [column for column in everywhere if plain_name(column.name) == plain_name(asked)]
        if named:
            return named[0], "as asked"
        raise SettingsError(f'No sample event has a label in "{asked}". {describe_keys(columns)}', "Check --label.")
    possible = [column for column in everywhere if _could_be_label(column) and ".before." not in column.name]
    for name in LABEL_NAMES:
        for column in possible:
            if "".join(column.words).removeprefix("x") == name:
                return column, "going by its name"
    if few := [
        column for column in possible if column.name in columns and 2 <= column.distinct <= len(column.texts) / 2
    ]:
        # A label that is still to come is missing from some events; failing that, tables tend to end with it.
        fullest = max(len(column.values) for column in columns.values())
        last = few[-1]
        gaps = [column for column in few if len(column.texts) < fullest]
        guess = gaps[0] if len(gaps) == 1 and last.name != next(reversed(columns)) else last
        return guess, "a guess, so check it, and name another with --label"
    raise SettingsError(
        f"No field of the sample events looks like a label. {describe_keys(columns)}",
        "Give events that have labels, and name their place with --label FIELD, @key or @header.NAME.",
    )


def _could_be_label(column: SampledColumn) -> bool:
    texts = column.texts.values()
    is_measure = column.distinct > 20 and any("." in text for text in column.numbers)
    fits = column.distinct <= MAX_CLASSES and max(map(len, texts)) <= MAX_LABEL_LENGTH
    return fits and not is_measure and not column.is_time


def _classes(labels: SampledColumn, known: dict[int, str]) -> str:
    spellings = {text: spell(labels.values[row]) for row, text in known.items()}
    counts = Counter(known.values())
    commonest = [f"{spellings[text][:40]} {count / len(known):.0%}" for text, count in counts.most_common(3)]
    return ", ".join(commonest) + (f" and {len(counts) - 3:,} more" if len(counts) > 3 else "")


def _identifier(columns: dict[str, SampledColumn], metadata: dict[str, SampledColumn]) -> SampledColumn | None:
    """Without one, the record's key serves."""
    named = [column for column in columns.values() if column.words[-1] in ("id", "uuid", "guid") and column.texts]
    plain = [column for column in named if column.name.lower() in ("id", "_id")]
    unique = [column for column in named if column.distinct > MOSTLY * len(column.values)]
    outside = [metadata[name] for name in ("@value.id", "@header.ce_id", "@header.id") if name in metadata]
    return next((column for column in (*plain, *unique, *outside) if column.texts), None)


def _time(columns: dict[str, SampledColumn], metadata: dict[str, SampledColumn]) -> SampledColumn | None:
    for column in (
        *columns.values(),
        *(metadata[name] for name in ("@value.time", "@header.ce_time") if name in metadata),
    ):
        with suppress(ValueError, OverflowError):
            if column.is_time and min(map(seconds, column.values.values())) > SERIAL_DAYS:
                return column
    return None
