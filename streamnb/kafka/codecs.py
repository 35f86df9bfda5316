"""Kafka's four compression codecs, read a piece at a time so that a small batch cannot fill the memory."""

import zlib
from collections.abc import Callable, Iterator

import cramjam
import lz4.frame
import zstandard

MAX_BATCH_BYTES = 64 << 20
PIECE = 1 << 16
XERIAL = b"\x82SNAPPY\0"  # Java's producers cut snappy into blocks, behind this mark and two version numbers


class TooLarge(Exception):
    pass


class Undecodable(Exception):
    pass


class Decompressor:
    """Keeps the codecs' contexts between batches: making one costs more than decompressing a short record."""

    def __init__(self) -> None:
        self._lz4_context = lz4.frame.create_decompression_context()
        self._zstd_context = zstandard.ZstdDecompressor()
        self._codecs: list[Callable[[memoryview], Iterator[bytes | memoryview]]]
        self._codecs = [self._plain, self._gzip, self._snappy, self._lz4, self._zstd]

    def append(self, pieces: list[bytes | memoryview], codec: int, body: memoryview) -> int:
        """Add one batch's records to `pieces` and return their size. After an error, `pieces` is as it was."""
        before, size = len(pieces), 0
        try:
            for piece in self._codecs[codec](body):
                pieces.append(piece)
                size += len(piece)
                if size > MAX_BATCH_BYTES:
                    raise TooLarge
        except Exception as error:  # each library has its own
            del pieces[before:]
            lz4.frame.reset_decompression_context(self._lz4_context)
            raise (error if isinstance(error, TooLarge) else Undecodable()) from None
        return size

    def _plain(self, body: memoryview) -> Iterator[memoryview]:
        yield body

    def _gzip(self, body: memoryview) -> Iterator[bytes]:
        yield zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(body, MAX_BATCH_BYTES + 1)

    def _snappy(self, body: memoryview) -> Iterator[bytes]:
        if body[:8] != XERIAL:
            yield self._snappy_block(body)
            return
        at = 16
        while at < len(body):
            start = at + 4
            at = start + int.from_bytes(body[at:start])
            yield self._snappy_block(body[start:at])

    def _snappy_block(self, block: memoryview) -> bytes:
        if cramjam.snappy.decompress_raw_len(block) > MAX_BATCH_BYTES:
            raise TooLarge
        return bytes(cramjam.snappy.decompress_raw(block))

    def _lz4(self, body: memoryview) -> Iterator[bytes]:
        ended = False
        while not ended:
            piece, used, ended = lz4.frame.decompress_chunk(self._lz4_context, body, PIECE)
            if not (piece or used):
                raise Undecodable
            body = body[used:]
            yield piece

    def _zstd(self, body: memoryview) -> Iterator[bytes]:
        reader = self._zstd_context.stream_reader(body, read_across_frames=True)
        while piece := reader.read(PIECE):
            yield piece
