"""Keeps a flood of one-off words from pushing the useful ones out.

Once memory has run short, a new word or value is not counted the first time it comes. It is only noted in a Bloom
filter, at about a byte each, and is let in when it comes again. Its stem and its pairs wait with it.
"""

import numpy as np

from streamnb.features.layout import INTERVALS, PAIRS, STEMS, TRIPLES
from streamnb.jit.decorators import Keys, Structs, step
from streamnb.model.counts.vocabulary import Vocabulary, find

NOTES_PER_WORD = 6  # of 64 bits. Past that the filter would let too many strangers in, and is wiped


def new_filter(size: int) -> Keys:
    """The last item counts the notes."""
    return np.zeros(size // 8, np.uint64)


@step
def hold_back_new_words(
    door: Keys, vocabulary: Vocabulary, views: Structs, features: Structs, strangers: Keys
) -> tuple[int, int]:
    """Move the features to let in to the front, and list the strangers. Return how many there are of each."""
    kept = turned = 0
    stranger = stranger_before = False
    for k in range(len(features)):
        key, kind = features[k].key, views[features[k].view_id].kind
        if kind == PAIRS:
            waits = stranger or stranger_before
        elif kind in (STEMS, TRIPLES):
            waits = stranger
        else:
            word, bits = _place(door, key)
            stranger_before = stranger
            waits = stranger = (
                kind != INTERVALS
                and door[word] & bits != bits
                and vocabulary.rows[find(vocabulary.rows, key)].total == 0
            )
            strangers[turned], turned = key, turned + stranger
        features[kept], kept = features[k], kept + (not waits)
    return kept, turned


@step
def note_sightings(door: Keys, strangers: Keys) -> None:
    if door[-1] > NOTES_PER_WORD * len(door):
        door[:] = 0
    for key in strangers:
        word, bits = _place(door, key)
        door[word] |= bits
    door[-1] += np.uint64(len(strangers))


@step
def _place(door: Keys, key: np.uint64) -> tuple[np.uint64, np.uint64]:
    """A key's four bits all lie in one word, so that a look costs one cache miss."""
    bits = np.uint64(0)
    for shift in range(8, 32, 6):
        bits |= np.uint64(1) << (key >> np.uint64(shift) & np.uint64(63))
    return (key >> np.uint64(32)) * np.uint64(len(door) - 1) >> np.uint64(32), bits
