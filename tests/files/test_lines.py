import gzip
import io
import tracemalloc

import pytest

from streamnb.errors import StreamNBError
from streamnb.files.json_lines import read_json_lines
from streamnb.files.lines import Source
from streamnb.wire.decode.values import MAX_EVENT_BYTES


class Pipe(io.RawIOBase):
    """Gives one piece for each read."""

    def __init__(self, pieces):
        self.pieces = iter(pieces)

    def readable(self):
        return True

    def readinto(self, buffer):
        piece = next(self.pieces, b"")
        buffer[: len(piece)] = piece
        return len(piece)


def piped(pieces):
    return Source("pipe", io.BufferedReader(Pipe(pieces)), None)


def lines(source):
    for records, *_ in read_json_lines(source, source.blocks()):
        yield from ((int(records.offsets[row]), records.values[row]) for row in range(len(records)))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_lines_and_their_numbers_do_not_depend_on_where_reads_end(pack):
    content = pack(b"\xef\xbb\xbfone\r\n\r\n \t\ntwo\rthree\n four")
    for cut in range(1, len(content)):
        assert list(lines(piped([content[:cut], content[cut:]]))) == [
            (1, b"one"),
            (4, b"two"),
            (5, b"three"),
            (6, b" four"),
        ]


def test_a_line_of_any_length_takes_bounded_memory_and_spares_its_neighbours():
    tracemalloc.start()
    source = piped([b"first\n", *[b"x" * 8192] * 8000, b"\nlast\n"])
    found = [(number, len(line) > MAX_EVENT_BYTES) for number, line in lines(source)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == [(1, False), (2, True), (3, False)]
    assert peak < 5 * MAX_EVENT_BYTES


def test_a_gzip_file_cut_short_gives_its_whole_lines_and_then_an_error():
    content = gzip.compress(b"".join(b"line %d\n" % number for number in range(1, 1000)))[:-200]
    found = []
    with pytest.raises(StreamNBError, match="Cannot read the rest"):
        found.extend(lines(Source("cut.gz", io.BufferedReader(io.BytesIO(content)), len(content))))
    assert len(found) > 500
    assert all(line == b"line %d" % number for number, line in found)
