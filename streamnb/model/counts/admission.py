"""An admission filter, like TinyLFU's doorkeeper. It keeps a flood of one-off words from pushing the useful ones out.

Once memory has run short, a new word or value is not counted the first time it comes. It is only noted in a Bloom
filter, at about a byte each, and is counted when it comes again. Its stem and its pairs wait with it.
"""

from typing import NamedTuple

import numpy as np

from streamnb.arrays import Flags, Keys, Structs
from streamnb.features.layout import INTERVALS, PAIRS, STEMS, TRIPLES
from streamnb.jit.decorators import kernel, step
from streamnb.model.counts.vocabulary import Vocabulary, find

KEYS_PER_BLOCK = 6  # past that, too many new words would pass for seen, and the filter is cleared


class AdmissionFilter(NamedTuple):
    blocks: Keys  # of 64 bits; there are none until the first eviction
    noted: Keys  # one item: how many keys have been noted since it was cleared

    @classmethod
    def empty(cls, size: int) -> "AdmissionFilter":
        """One that takes so many bytes in all."""
        return cls(np.zeros(max(size // 8 - 1, 0), np.uint64), np.zeros(1, np.uint64))


NO_FILTER = AdmissionFilter.empty(0)


@step
def hold_back_new_words(
    admission: AdmissionFilter, vocabulary: Vocabulary, views: Structs, features: Structs, held_back: Keys
) -> tuple[int, int]:
    """Move the features to count to the front, and list the words that must wait. Return how many there are of each."""
    kept = held = 0
    is_new = last_was_new = False
    for k in range(len(features)):
        key, kind = features[k].key, views[features[k].view_id].kind
        if kind == PAIRS:
            waits = is_new or last_was_new
        elif kind in (STEMS, TRIPLES):
            waits = is_new
        else:
            block, bits = _bits_of(admission, key)
            last_was_new = is_new
            waits = is_new = (
                kind != INTERVALS
                and admission.blocks[block] & bits != bits
                and vocabulary.rows[find(vocabulary.rows, key)].total == 0
            )
            held_back[held], held = key, held + is_new
        features[kept], kept = features[k], kept + (not waits)
    return kept, held


@step
def note_sightings(admission: AdmissionFilter, keys: Keys) -> None:
    if admission.noted[0] > KEYS_PER_BLOCK * (len(admission.blocks) + 1):
        admission.blocks[:], admission.noted[0] = 0, 0
    for key in keys:
        block, bits = _bits_of(admission, key)
        admission.blocks[block] |= bits
    admission.noted[0] += np.uint64(len(keys))


@kernel
def note_evicted(admission: AdmissionFilter, vocabulary: Vocabulary, keep: Flags) -> None:
    """A feature that is evicted has been seen, so it is counted again the next time it comes."""
    keys, count = np.empty(vocabulary.usage[0].rows, np.uint64), 0
    for slot in range(len(keep)):
        if vocabulary.rows[slot].key and not keep[slot]:
            keys[count], count = vocabulary.rows[slot].key, count + 1
    note_sightings(admission, keys[:count])


@step
def _bits_of(admission: AdmissionFilter, key: np.uint64) -> tuple[np.uint64, np.uint64]:
    """A key's four bits all lie in one block, so that a lookup costs one cache miss."""
    bits = np.uint64(0)
    for shift in range(8, 32, 6):
        bits |= np.uint64(1) << (key >> np.uint64(shift) & np.uint64(63))
    return (key >> np.uint64(32)) * np.uint64(len(admission.blocks)) >> np.uint64(32), bits
