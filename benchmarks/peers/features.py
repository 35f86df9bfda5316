"""The features that streamnb reads, spelled out for the peers that are compared with it on quality."""

import re
import struct
from itertools import pairwise

import numpy as np

from benchmarks.peers.peer import HAN
from benchmarks.streams import Event, Stream
from streamnb.features.tokenize import BUCKET_SHIFTS, STEM_LENGTH

NGRAM = 4  # characters
WORD = re.compile(rf"[^\W{HAN}]+|\S")  # a symbol or a Chinese character is a word by itself
UNSPACED, DIGIT = re.compile(f"[{HAN}]"), re.compile(r"\d")


class Features:
    """A peer is given each number's mean and standard deviation, which a team would have to track."""

    def __init__(self, stream: Stream, ngrams: bool = False) -> None:
        """With `ngrams` a text also has its character n-grams, which streamnb does not read."""
        self._fields, self._scales = stream.fields, {}
        self._readers = dict(READERS)
        if ngrams:
            self._readers["text"] = lambda text: text_tokens(text) + character_ngrams(text)
        for name in stream.fields_of("number"):
            column = np.array([event[name] for event in stream.events if name in event])
            self._scales[name] = float(column.mean()), float(column.std()) or 1

    def tokens(self, event: Event) -> list[str]:
        """The event's distinct features, each under its field's name."""
        present = [(name, self._readers[kind](event[name])) for name, kind in self._fields.items() if name in event]
        return list(dict.fromkeys(f"{name}={token}" for name, tokens in present for token in tokens))

    def scaled(self, event: Event) -> dict[str, float]:
        return {name: (event[name] - mean) / sd for name, (mean, sd) in self._scales.items() if name in event}

    def weights(self, event: Event) -> dict[str, float]:
        """What a linear model reads: the tokens and the scaled numbers."""
        return dict.fromkeys(self.tokens(event), 1.0) | self.scaled(event)

    def coarse(self, event: Event) -> list[str]:
        """One token for each category and number, so that pairs of them recur. A bin is a standard deviation wide."""
        values = {name: event.get(name) for name, kind in self._fields.items() if kind == "category"}
        values |= {name: round(number) for name, number in self.scaled(event).items()}
        return [f"{name}={value}" for name, value in values.items()]


def text_tokens(text: str) -> list[str]:
    """Words, pairs of words, and stems. In Chinese, triples take the place of stems."""
    words = WORD.findall(text.lower())
    padded = ["<start>", *words, "<end>"]
    tokens = words + [f"{first}_{second}" for first, second in pairwise(padded)]
    for place, word in enumerate(words, 1):
        if UNSPACED.match(word):
            tokens.append("triple_" + "".join(padded[max(place - 2, 0) : place + 1]))
        else:
            tokens.append(f"digits_{len(word)}" if DIGIT.search(word) else f"stem_{word[:STEM_LENGTH]}")
    return tokens


def character_ngrams(text: str) -> list[str]:
    words = [f"<{word}>" for word in WORD.findall(text.lower())]
    return [f"ngram_{word[start : start + NGRAM]}" for word in words for start in range(len(word) - NGRAM + 1)]


def number_tokens(number: float) -> list[str]:
    """Nested buckets, which are prefixes of the number's bits."""
    bits = int.from_bytes(struct.pack(">d", number))
    return [f"{shift}_{bits >> shift}" for shift in BUCKET_SHIFTS]


READERS = {"text": text_tokens, "number": number_tokens, "category": lambda value: [value]}
