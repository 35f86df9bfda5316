"""What each Unicode character folds to and what part it plays in a word, as tables that compiled code can read.

A letter is a code point with its part and its combining class packed above it. Text is folded to decomposed form,
one character at a time, so that "é" and "e" with a combining accent come out alike.
"""

import unicodedata
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from streamnb.jit.decorators import step

Letters = NDArray[np.uint32]

SPACE, SYMBOL, UNSPACED, LETTER, DIGIT, MARK, SEVERAL = range(7)  # parts; from LETTER to MARK they continue a word
CODE, PART_SHIFT, ORDER_SHIFT = 0x1FFFFF, 21, 24
FOLDED, CASED, TEXTBOOK, TEXTBOOK_CASED = range(4)  # alphabets
SMALL_I, DOT_ABOVE = ord("i"), ord("\N{COMBINING DOT ABOVE}")

# Planes 4 to 13 are empty, and above plane 14's tags and selectors there is only private use.
LOW, TAGS, TAGS_END = 0x40000, 0xE0000, 0xE1000
SIZE = LOW + TAGS_END - TAGS

INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
PARTS = {
    LETTER: r"[\p{L}\p{Nl}\p{No}_]+",
    UNSPACED: r"[\p{Ideographic}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}ー]+",
    DIGIT: r"\p{Nd}+",
    MARK: r"\p{M}+",
    SPACE: r"[\s\p{Cc}]+",
}


class Alphabets(NamedTuple):
    letters: Letters  # [alphabet, character]; a letter whose part is SEVERAL points into `expansions`
    expansions: Letters  # a length, then that many letters


def code_points(text: str) -> Letters:
    return np.frombuffer(np.array(text), np.uint32, len(text))  # numpy widens a string four times as fast as a codec


@cache
def alphabets(wanted: frozenset[int]) -> Alphabets:
    letters, expansions = np.zeros((4, SIZE), np.uint32), list[int]()
    for alphabet in wanted:
        # Folding all characters as one string, a NUL after each, is ten times as fast as folding each alone.
        spaced = np.zeros(2 * SIZE - 2, np.uint32)
        spaced[::2] = _codes()[1:]
        folded = code_points("\0\0" + _FOLDS[alphabet](_text(spaced)))
        ends = np.flatnonzero(folded == 0)[1:]
        starts = np.append(0, ends[:-1] + 1)
        packed = _packed(alphabet in (TEXTBOOK, TEXTBOOK_CASED))[np.where(folded < LOW, folded, folded - (TAGS - LOW))]
        letters[alphabet] = packed[starts]
        letters[alphabet, 0] = letters[alphabet, ord(" ")]
        for character in np.flatnonzero(ends - starts != 1).tolist():
            letters[alphabet, character] = SEVERAL << PART_SHIFT | len(expansions)
            expansions += [ends[character] - starts[character], *packed[starts[character] : ends[character]].tolist()]
    return Alphabets(letters, np.array(expansions, np.uint32))


@step
def part(letter: int) -> int:
    return letter >> PART_SHIFT & 7


@step
def fold_text(tables: Alphabets, alphabet: int, text: Letters, out: Letters, end: int) -> int:
    """Fold a text onto out[end:], as much of it as fits, and return where its letters end."""
    letters, marks = tables.letters[alphabet], 0
    first, plain, most = end, 0, min(len(text), len(out) - end)
    while plain < most and text[np.uint64(plain)] < 128:  # these fold to one letter, and that is never a mark
        out[np.uint64(first + plain)], plain = letters[text[np.uint64(plain)]], plain + 1
    end += plain
    for at in range(plain, len(text)):
        if end >= len(out):
            break
        code = text[np.uint64(at)]
        if code < LOW:
            letter = letters[code]
        elif TAGS <= code < TAGS_END:
            letter = letters[code - TAGS + LOW]
        else:
            letter = np.uint32(code | SYMBOL << PART_SHIFT)
        if part(letter) != SEVERAL:
            out[np.uint64(end)], end, marks = letter, end + 1, marks | letter
            continue
        start = (letter & CODE) + 1
        for k in range(start, start + min(tables.expansions[start - 1], len(out) - end)):
            out[end], end, marks = tables.expansions[k], end + 1, marks | tables.expansions[k]
    if marks >> ORDER_SHIFT:
        _order_marks(out, first, end)
        if alphabet == FOLDED:
            end = _drop_dots_above_i(out, first, end)
    return end


@step
def _drop_dots_above_i(letters: Letters, start: int, end: int) -> int:
    """Unicode folds Turkish "İ" to "i" with a second dot, where Turkish writes "i". Return where the rest ends."""
    kept = start + 1
    for at in range(start + 1, end):
        letter = letters[np.uint64(at)]
        if letter & CODE != DOT_ABOVE or letters[np.uint64(kept - 1)] & CODE != SMALL_I:
            letters[np.uint64(kept)], kept = letter, kept + 1
    return kept


@step
def _order_marks(letters: Letters, start: int, end: int) -> None:
    """Put each run of marks in canonical order. No real text has runs over 30, so none is moved further."""
    for at in range(start + 1, end):
        for k in range(at, max(start, at - 30), -1):
            if not 0 < letters[k] >> ORDER_SHIFT < letters[k - 1] >> ORDER_SHIFT:
                break
            letters[k], letters[k - 1] = letters[k - 1], letters[k]


def _decomposed(text: str) -> str:
    return INVISIBLE.sub("", unicodedata.normalize("NFKD", text))


_FOLDS: dict[int, Callable[[str], str]] = {
    FOLDED: lambda text: _decomposed(unicodedata.normalize("NFKD", text).casefold()),
    CASED: _decomposed,
    TEXTBOOK: lambda text: text.lower().replace("ς", "σ"),  # alone, a capital sigma cannot know that it ends a word
    TEXTBOOK_CASED: str,
}


def _codes() -> Letters:
    codes = np.append(np.arange(LOW), np.arange(TAGS, TAGS_END)).astype(np.uint32)
    codes[0xD800:0xE000] = 0xFFFD  # surrogates are not characters
    return codes


def _text(codes: Letters) -> str:
    return codes.tobytes().decode("utf-32-le")


@cache
def _packed(textbook: bool) -> Letters:
    """Every character as a letter. The textbook knows only word characters, as Python's `re` does, and the rest."""
    codes = _codes()
    text, parts = _text(codes), np.full(SIZE, SPACE if textbook else SYMBOL, np.uint32)
    for kind, pattern in ({LETTER: r"[\p{L}\p{N}_]+"} if textbook else PARTS).items():
        for run in regex.finditer(pattern, text):
            parts[run.start() : run.end()] = kind
    order, marks = np.zeros(SIZE, np.uint32), np.flatnonzero(parts == MARK)
    order[marks] = [unicodedata.combining(text[at]) for at in marks]
    return (codes | parts << PART_SHIFT | order << ORDER_SHIFT).astype(np.uint32)
