"""Picks each field's kind from sample events, and leaves out what would teach nothing or give the label away."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from streamnb.files.numbers import MISSING, decimal_marks
from streamnb.init.columns import MOSTLY, SampledColumn, words_of
from streamnb.init.trial import Trial, can_be_tried
from streamnb.limits import MAX_FIELDS, MAX_VECTOR_LENGTH

ID_WORDS = {"id", "uuid", "guid", "key", "ref", "hash", "token", "offset", "index", "idx"}
CODE_WORDS = {"zip", "zipcode", "postcode", "code", "mcc", "sku", "port"}
UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]{2}")  # about a word each
PLAIN_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?")
AMOUNT = re.compile(r"[-(]?[$€£¥]?\s?-?\d[\d.,\s]*(?:[$€£¥%)-]|\s[a-z]{1,3})?")

LONG_VECTOR = 16  # whole numbers; fewer may be a list of codes
IDENTIFIER, MAX_TRIED = "an identifier", 12
ENOUGH = 20  # events, before their sameness or their difference means anything
# A field leaks the label if, alone, it leaves at most this share of the mistakes of guessing the commonest label.
LEAK = 0.01


class Choice(NamedTuple):
    name: str
    kind: str | None  # None for a field that is left out
    reason: str


def choose_fields(columns: Collection[SampledColumn], labels: Mapping[int, str], rows: Collection[int]) -> list[Choice]:
    """`labels` has the label of each of the `rows` that has one."""
    choices = [Choice(column.name, *_kind(column)) for column in columns]
    without_leaks = [
        choice._replace(kind=None, reason=leak)
        if choice.kind and (leak := _leak(column, choice, labels, rows))
        else choice
        for column, choice in zip(columns, choices, strict=True)
    ]
    # If nothing else is known, the task may simply be an easy one.
    choices = without_leaks if any(choice.kind for choice in without_leaks) else choices
    choices = _with_helpful_identifiers(choices, {column.name: column for column in columns}, labels, rows)
    coverage = {column.name: len(column.values) for column in columns}
    kept = sorted((choice.name for choice in choices if choice.kind), key=lambda name: -coverage[name])
    too_many = f"a model reads at most {MAX_FIELDS} fields, and this one is among the rarest"
    return [Choice(choice.name, None, too_many) if choice.name in kept[MAX_FIELDS:] else choice for choice in choices]


def _with_helpful_identifiers(
    choices: list[Choice], columns: dict[str, SampledColumn], labels: Mapping[int, str], rows: Collection[int]
) -> list[Choice]:
    identifiers = [
        each for each in choices if each.reason.startswith(IDENTIFIER) and can_be_tried(columns[each.name], labels)
    ]
    kinds = {choice.name: choice.kind for choice in choices if choice.kind}
    if not identifiers or len(kinds) >= MAX_FIELDS:
        return choices
    trial, tried = Trial(columns, kinds, labels), {}
    for choice in sorted(identifiers, key=lambda choice: columns[choice.name].distinct)[:MAX_TRIED]:
        if leak := _leak(columns[choice.name], choice, labels, rows):
            tried[choice.name] = Choice(choice.name, None, leak)
        elif saving := trial.saving(choice.name):
            reason = f"{IDENTIFIER} that recurs, and lowered the sample's log loss by {saving:.0%}"
            tried[choice.name] = Choice(choice.name, "category", reason)
        else:
            tried[choice.name] = Choice(choice.name, None, f"{IDENTIFIER} that did not help on the sample")
    return [tried.get(choice.name, choice) for choice in choices]


def _kind(column: SampledColumn) -> tuple[str | None, str]:
    """The kind, or None to leave the field out, and the reason. The first rule that fits decides."""
    count, distinct = len(column.values), column.distinct
    if not count:
        return None, "always empty"
    nested = [value for value in column.values.values() if isinstance(value, list | dict)]
    if any(isinstance(value, dict) or any(isinstance(item, list | dict) for item in value) for value in nested):
        return None, "holds objects, which need a custom extractor"
    if column.is_time:
        return None, "a timestamp"
    if nested:  # under a repeated name, a row with one value has no list
        return _list_kind([value if isinstance(value, list) else [value] for value in column.values.values()])
    if distinct == 1 and count >= ENOUGH:
        return None, "always the same"
    if column.words[-1] in ID_WORDS:
        return (
            ("category", f"an id, but only {distinct:,} of them") if count >= ENOUGH * distinct else (None, IDENTIFIER)
        )
    if column.numbers and column.words[-1] not in CODE_WORDS:
        return _numeric_kind(column)
    texts = list(column.texts.values())
    amounts = [text for text in texts if AMOUNT.fullmatch(text)]
    if len(amounts) > MOSTLY * count and distinct > count / 2 and not all(map(decimal_marks, amounts)):
        return None, "amounts with a unit or an unusual sign; written as plain numbers, they could be used"
    words = sum(len(text.split()) + len(UNSPACED.findall(text)) for text in texts) / count
    if words >= 4 or (words >= 2 and distinct > min(50, count / 2)):
        return "text", f"about {words:.0f} words each"
    if sum("://" in text for text in texts) > count / 2:
        return "text", "addresses, read as words"
    if count >= ENOUGH and distinct > MOSTLY * count and column.words[-1] not in CODE_WORDS:
        return None, f"{IDENTIFIER}: hardly any value comes twice"
    return "category", f"{distinct:,} distinct value{'s' * (distinct > 1)}"


def _list_kind(lists: list[Any]) -> tuple[str | None, str]:
    items = [item for each in lists for item in each]
    fractions = sum(isinstance(item, float) and not item.is_integer() for item in items)
    length, alike = Counter(map(len, lists)).most_common(1)[0]
    is_vector = alike >= MOSTLY * len(lists) and all(type(item) in (int, float) for item in items)
    if is_vector and 1 < length <= MAX_VECTOR_LENGTH and (fractions or length >= LONG_VECTOR):
        return "vector", f"lists of {length:,} numbers"
    if fractions > len(items) / 2:
        return None, f"a list of measurements; as a vector it would need one length, of at most {MAX_VECTOR_LENGTH:,}"
    if sum(len(str(item).split()) for item in items) >= 4 * len(items):
        return "text", "a list of texts"
    return "category", "a list of values"


def _numeric_kind(column: SampledColumn) -> tuple[str | None, str]:
    numbers = column.numbers
    if set(numbers) <= {"0", "1"}:
        return "category", "0 or 1"
    if len(numbers) >= ENOUGH and all(text.isdecimal() and len(text) < 40 for text in numbers):
        rises = sum(earlier < later for earlier, later in pairwise(map(int, numbers)))
        if rises >= MOSTLY * (len(numbers) - 1) and column.distinct == len(numbers):
            return None, "a counter: it rises from event to event"
        if column.distinct > MOSTLY * len(numbers) and min(map(len, numbers)) == max(map(len, numbers)) >= 9:
            return None, f"{IDENTIFIER}: long numbers that do not repeat"
    texts = column.texts.values()
    odd = sum(text not in MISSING for text in texts) - len(numbers)
    if not column.is_cells and (odd := sum(not PLAIN_NUMBER.fullmatch(text) for text in texts)) > 1 + len(texts) / 100:
        example = next(text for text in texts if not PLAIN_NUMBER.fullmatch(text))
        return None, f'numbers, but "{example[:20]}" would be refused; written as 1234.5 or null, they could be used'
    return "number", "numbers" + (f", but for {odd:,} in the sample, which will be refused" if odd else "")


def _leak(column: SampledColumn, choice: Choice, labels: Mapping[int, str], rows: Collection[int]) -> str | None:
    """Why the field would not be known, or not be fair, when a prediction is wanted."""
    if any("label" in words_of(step) for step in column.name.split(".")):
        return "its name says that it comes with the label"
    among_labelled = sum(row in labels for row in column.values)
    if len(rows) - len(labels) >= ENOUGH and len(column.values) == among_labelled > len(labels) / 2:
        return "only labelled events have it"
    baseline = _mistakes(dict.fromkeys(labels), labels)
    if baseline < ENOUGH / 2:
        return None
    if _mistakes({row: row in column.values for row in labels}, labels) <= LEAK * baseline:
        return "whether it is there gives the label away"
    if (
        choice.kind not in ("text", "vector")
        and _mistakes({row: column.texts.get(row) for row in labels}, labels) <= LEAK * baseline
    ):
        return "its value gives the label away"
    return None


def _mistakes(values: Mapping[int, Hashable], labels: Mapping[int, str]) -> int:
    """How many labels are missed by giving each value its commonest one. A value seen once proves nothing."""
    groups: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for row, label in labels.items():
        groups[values[row]][label] += 1
    sizes = Counter(labels.values())
    missed = sum(group.total() - max(group.values()) for group in groups.values())
    return missed + sum(group.total() == 1 and sizes[next(iter(group))] > 1 for group in groups.values())
