import base64

import pytest

from streamnb.errors import Cause, Problem
from streamnb.wire.encode.dead_letters import dead_letters
from tests.wire.making import make_records, parsed

PROBLEM = Problem(Cause.MALFORMED, "It is broken.", "Mend it.")


def original(letter):
    return base64.b64decode(letter["original"]) if letter["encoding"] == "base64" else letter["original"].encode()


def test_a_dead_letter_has_the_cause_the_source_and_the_original():
    assert parsed(dead_letters(make_records([b"fine", b"{caf\xc3\xa9"]), {1: PROBLEM})) == [
        {
            "cause": "malformed",
            "message": "It is broken. Mend it.",
            "source": {"topic": "events", "partition": 3, "offset": 101},
            "size": 6,
            "truncated": False,
            "encoding": "utf-8",
            "original": "{café",
        }
    ]


@pytest.mark.parametrize("unit", [b"a", b"\x00", b"\xff", "é".encode()])
def test_the_original_is_kept_whole_if_it_fits_and_else_its_start(unit):
    values = [unit * count for count in range(0, 1200, 7)]
    letters = dead_letters(
        make_records(values, keys=[b"k" * 50] * len(values)), dict.fromkeys(range(len(values)), PROBLEM), 1000
    )
    for row, (value, letter) in enumerate(zip(values, parsed(letters), strict=True)):
        assert len(letters.values[row]) + 50 <= 1000
        assert value.startswith(original(letter))
        assert letter["truncated"] == (original(letter) != value)
        assert len(original(letter)) >= min(len(value), 550)


def test_a_huge_key_and_message_leave_room_for_the_cause():
    problem = Problem(Cause.EXTRACTOR_FAILED, "\ud800" + "\x01" * 5000, "Mend it.")
    letters = dead_letters(make_records([b"x"], keys=[b"k" * 990]), {0: problem}, 1000)
    assert (letters.keys[0], parsed(letters)[0]["original"]) == (None, "x")
    assert len(letters.values[0]) <= 1000
