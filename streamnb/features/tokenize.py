"""Compiled code that turns one row of the columns into features, in scratch space that the next event reuses."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamnb.arrays import Floats, Ints, Singles, Structs
from streamnb.features.columns import SOUND, TOO_LARGE, TOO_LONG, UNDECLARED, Columns
from streamnb.features.hashing import GOLDEN, START, extend, follow, key_of
from streamnb.features.layout import BUCKETS, INTERVALS, PAIRS, STEMS, TRIPLES, WORDS, Layout
from streamnb.features.unicode import CODE, DIGIT, LETTER, MARK, SPACE, UNSPACED, Alphabets, Letters, fold_text, part
from streamnb.jit.decorators import kernel, step, tight_step
from streamnb.jit.simd import rank
from streamnb.limits import MAX_CHARACTERS_PER_EVENT, MAX_FEATURES_PER_EVENT, MAX_MAGNITUDE, MAX_VECTOR_LENGTH

ITEM_END = 0x1F  # parts the items of a list within a value
STEM_LENGTH = 4
LAST_WORD_FEATURES = 4  # the three of any word, and its pair with the end of the text
NAME_LENGTH = 60  # letters kept to name a feature

# A number's nested buckets are prefixes of its float64 bits, from 4 powers of two wide to 1/256 of one.
BUCKET_SHIFTS = (54, 52, 50, 48, 46, 44)
LEVELS = len(BUCKET_SHIFTS)

FEATURE = np.dtype([("key", np.uint64), ("start", np.int32), ("length", np.int16), ("view_id", np.int16)])


class EventFeatures(NamedTuple):
    letters: Letters  # features point in here for their names
    features: Structs
    # Each field as one number, NaN if missing: a number itself, a text's length, a category's key, a vector's hash.
    values: Floats
    vectors: Singles  # [slot, :]
    vector_lengths: Ints  # [slot]: zero where missing

    @classmethod
    def empty(cls, fields: int, vectors: int = 0) -> "EventFeatures":
        letters = np.empty(MAX_CHARACTERS_PER_EVENT, np.uint32)
        features = np.empty(MAX_FEATURES_PER_EVENT + 8 + LEVELS * fields, FEATURE)
        room = np.empty((vectors, MAX_VECTOR_LENGTH), np.float32)
        return cls(letters, features, np.empty(fields), room, np.zeros(vectors, np.int64))


@tight_step
def tokenize(layout: Layout, alphabets: Alphabets, columns: Columns, row: int, event: EventFeatures) -> int:
    """Read the event in this row, and return how many features it has. A fault is noted in the columns."""
    bounds, count, end = columns.bounds[row], 0, 0
    texts = len(layout.fields) - columns.numbers.shape[1]
    if columns.faults[row].kind:
        return count
    for index in range(len(layout.fields)):
        field, first, fault = layout.fields[index], count, SOUND
        declared, seed = layout.declared[field.start : field.end], layout.views[field.view_id].seed
        if index >= texts:
            value = columns.numbers[row, index - texts] + 0.0  # adding zero turns -0.0 into 0.0
            if abs(value) > MAX_MAGNITUDE:
                fault = TOO_LARGE
            elif field.kind == INTERVALS and not math.isnan(value):
                value = float(rank(declared, value))
                count = _emit(event, count, bucket_key(seed, int(value)), field.view_id, 0, 0)
        else:
            text, start = columns.text[bounds[index] : bounds[index + 1]], end
            room = MAX_CHARACTERS_PER_EVENT
            if field.kind == WORDS:
                room = text_limit(MAX_CHARACTERS_PER_EVENT, index, len(layout.fields))
            end = fold_text(alphabets, field.alphabet, text, event.letters[:room], start)
            if end >= MAX_CHARACTERS_PER_EVENT:
                fault, value = TOO_LONG, math.nan
            elif field.kind == WORDS:
                most = text_limit(MAX_FEATURES_PER_EVENT, index, len(layout.fields))
                count, value = _read_words(layout.views, field, event, (start, end), count, most)
            else:
                count = _read_items(seed, field.view_id, event, start, end, count)
                value = key_as_number(event.features[first].key) if count > first else math.nan
                if len(declared) and not _all_declared(declared, event.features[first:count]):
                    fault = UNDECLARED
        if fault or count > MAX_FEATURES_PER_EVENT:
            columns.faults[row].kind = TOO_LONG if count > MAX_FEATURES_PER_EVENT else fault
            columns.faults[row].field = index
            break
        event.values[index] = value
    for slot in range(len(event.vector_lengths)):
        event.vector_lengths[slot] = columns.vector_lengths[row, slot]
        for k in range(event.vector_lengths[slot]):
            event.vectors[slot, k] = columns.vectors[row, slot, k]
    return count


@step
def text_limit(event_limit: int, field: int, fields: int) -> int:
    """How far a text may take its event's characters or features. It leaves a share for each field after it."""
    return event_limit - 1 - (fields - 1 - field) * (event_limit // (4 * fields))


@step
def _emit(event: EventFeatures, count: int, key: np.uint64, view: int, start: int, end: int) -> int:
    feature = event.features[np.uint64(count)]
    feature.key, feature.view_id, feature.start, feature.length = key, view, start, min(end - start, NAME_LENGTH)
    return count + 1


@tight_step
def _read_words(
    views: Structs, field: Any, event: EventFeatures, span: tuple[int, int], count: int, most: int
) -> tuple[int, float]:
    """Read words until the text ends, or one more might take the event past `most` features.

    A word is a run of letters and digits, or one symbol or unspaced character; marks stay with what they follow.
    """
    (at, end), letters, words, blank = span, event.letters, 0, True
    view, weighted = field.view_id, field.views > 1  # the textbook method has only the view of words
    letters[end] = 0  # a space, to end the last word
    last = second_last = START
    last_start = second_start = last_end = at
    while at < end and count + LAST_WORD_FEATURES <= most:
        letter = letters[np.uint64(at)]
        lead, start, at = part(letter), at, at + 1
        if lead == SPACE:
            blank &= letter & CODE <= 32
            continue
        word = stem = extend(START, letter & CODE)
        parts, least = 1 << lead, LETTER if lead >= LETTER else MARK
        while part(letters[np.uint64(at)]) >= least:
            letter, at = letters[np.uint64(at)], at + 1
            word, parts = extend(word, letter & CODE), parts | 1 << part(letter)
            stem = word if at - start <= STEM_LENGTH else stem
        count = _emit(event, count, key_of(views[view].seed, word), view, start, at)
        if weighted:
            pair, last_start = follow(last, word), last_start if words else start
            count = _emit(event, count, key_of(views[view + PAIRS].seed, pair), view + PAIRS, last_start, at)
            if lead == UNSPACED:
                key = key_of(views[view + TRIPLES].seed, follow(follow(second_last, last), word))
                count = _emit(event, count, key, view + TRIPLES, second_start if words else start, at)
            else:  # words with digits seldom recur, but their lengths do
                key = key_of(views[view + STEMS].seed, np.uint64(at - start) if parts & 1 << DIGIT else stem)
                count = _emit(event, count, key, view + STEMS, start, at)
        second_last, second_start = last, last_start
        last, last_start, last_end, words = word, start, at, words + 1
    if weighted and words:
        key = key_of(views[view + PAIRS].seed, follow(last, START))
        count = _emit(event, count, key, view + PAIRS, last_start, last_end)
    return count, math.nan if blank and not words else float(words)


@step
def _read_items(seed: np.uint64, view: int, event: EventFeatures, at: int, end: int, count: int) -> int:
    """Each item of a list is one feature, without the space around it."""
    letters = event.letters
    while at < end and count <= MAX_FEATURES_PER_EVENT:
        if part(letters[np.uint64(at)]) == SPACE:
            at += 1
            continue
        start, stop, state, value = at, at, START, START
        while at < end and letters[np.uint64(at)] != ITEM_END:
            letter = letters[np.uint64(at)]
            state, at = extend(state, letter & CODE), at + 1
            if part(letter) != SPACE:
                value, stop = state, at
        count = _emit(event, count, key_of(seed, value), view, start, stop)
    return count


@step
def _all_declared(declared: Floats, features: Structs) -> bool:
    for k in range(len(features)):
        value = key_as_number(features[k].key)
        if declared[min(rank(declared, value), len(declared) - 1)] != value:
            return False
    return True


@step
def key_as_number(key: np.uint64) -> float:
    return float(key >> np.uint64(11))


@step
def bucket_key(seed: np.uint64, bucket: int) -> np.uint64:
    """Unlike a word's key this one can be undone, so a bucket needs no stored name."""
    return (np.uint64(2 * bucket + 1) ^ seed << np.uint64(1)) * GOLDEN


@step
def bucket_of(number: float, level: int) -> int:
    return int(np.int64(np.float64(number).view(np.uint64) >> np.uint64(BUCKET_SHIFTS[level]))) << 3 | level


@step
def add_buckets(layout: Layout, event: EventFeatures, count: int) -> int:
    """Add each number's buckets to the features. Only learning needs them all: a prediction starts at the finest."""
    for index in range(len(layout.fields)):
        field, number = layout.fields[index], event.values[index]
        if field.kind == BUCKETS and not math.isnan(number):
            for level in range(LEVELS):
                key = bucket_key(layout.views[field.view_id].seed, bucket_of(number, level))
                count = _emit(event, count, key, field.view_id, 0, 0)
    return count


@kernel
def declared_values(
    alphabets: Alphabets, alphabet: int, seed: np.uint64, text: Letters, event: EventFeatures
) -> Floats:
    """Each item of the text as a number, as `tokenize` would give it."""
    end = fold_text(alphabets, alphabet, text, event.letters, 0)
    values = np.empty(_read_items(seed, 0, event, 0, end, 0))
    for k in range(len(values)):
        values[k] = key_as_number(event.features[k].key)
    return values
