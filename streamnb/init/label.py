"""Finds which column of the sample holds the label: by its name, by that of the object around it, or by a guess."""

from streamnb.errors import SettingsError
from streamnb.files.header import plain_name
from streamnb.init.columns import SampledColumn, words_of
from streamnb.limits import MAX_CLASSES, MAX_LABEL_LENGTH
from streamnb.wire.decode.envelopes import describe_keys

# The likeliest first.
LABEL_NAMES = [
    *("label", "target", "class", "verdict", "y", "outcome", "truth", "groundtruth"),
    *("isspam", "spam", "isfraud", "fraud", "intent", "sentiment", "category", "topic", "tag", "result"),
]
# Where an object such as {"id": 7, "name": "spam", "annotator": "ann"} holds the label itself. The likeliest first.
LABEL_PARTS = ["name", "value", "displayname", "text", "title", "code", "key", "id"]


def find_label(
    columns: dict[str, SampledColumn], metadata: dict[str, SampledColumn], asked: str | None
) -> tuple[SampledColumn, str]:
    """The column, and the reason for it."""
    everywhere = [column for column in (*columns.values(), *metadata.values()) if column.texts]
    if asked:
        named = [column for column in everywhere if column.name == asked]
        named += [column for column in everywhere if plain_name(column.name) == plain_name(asked)]
        named += _likeliest_first([column for column in everywhere if _is_within(column, asked)])
        if named:
            return named[0], "as asked"
        raise SettingsError(f'No sample event has a label in "{asked}". {describe_keys(columns)}', "Check --label.")
    possible = [column for column in everywhere if _could_be_label(column) and ".before." not in column.name]
    for name in LABEL_NAMES:
        named = [column for column in possible if _own_name(column) == name]
        if name == "label":  # an object with any other of these names may well be something else
            named += _likeliest_first([column for column in possible if _last_name(_holder(column)) == name])
        if named:
            return named[0], "going by its name"
    few = [column for column in possible if column.name in columns and 2 <= column.distinct <= len(column.texts) / 2]
    for name in LABEL_NAMES:
        if named := _likeliest_first([column for column in few if _last_name(_holder(column)) == name]):
            return named[0], "going by the name of the object that holds it"
    if few:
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


def label_wrapper(labels: SampledColumn, asked: str | None) -> str | None:
    """The object that stands for the label as a whole, if the column is only a part of one."""
    if _own_name(labels) in LABEL_NAMES:
        return labels.unwrapped_name if labels.unwrapped_name != labels.name else None
    holder = _holder(labels)
    is_asked_for = bool(holder and asked and plain_name(holder) == plain_name(asked))
    return holder if is_asked_for or _last_name(holder) in LABEL_NAMES else None


def _own_name(column: SampledColumn) -> str:
    return "".join(column.words).removeprefix("x")


def _holder(column: SampledColumn) -> str:
    """The object that the value is in: "label" for both "label.name" and "label.name.string"."""
    return column.unwrapped_name.rpartition(".")[0]


def _last_name(path: str) -> str:
    return "".join(words_of(path.rpartition(".")[2]))


def _is_within(column: SampledColumn, path: str) -> bool:
    return plain_name(path) in map(plain_name, (column.unwrapped_name, _holder(column)))


def _likeliest_first(parts: list[SampledColumn]) -> list[SampledColumn]:
    """Of the parts of one object. Those with no telling name go by how few values they have."""

    def rank(column: SampledColumn) -> tuple[int, bool, int]:
        names = [_last_name(column.name), _last_name(column.unwrapped_name)]
        place = next((at for at, part in enumerate(LABEL_PARTS) if part in names), len(LABEL_PARTS))
        return place, column.distinct < 2, column.distinct

    return sorted(parts, key=rank)


def _could_be_label(column: SampledColumn) -> bool:
    texts = column.texts.values()
    is_measure = column.distinct > 20 and any("." in text for text in column.numbers)
    fits = column.distinct <= MAX_CLASSES and max(map(len, texts)) <= MAX_LABEL_LENGTH
    return fits and not is_measure and not column.is_time
