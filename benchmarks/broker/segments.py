"""Log segments as a producer leaves them when it sends each record alone.

Such a producer needs a request for every record, so minutes for a million. The same bytes take seconds to write
where the broker will find them.
"""

import time
from collections.abc import Sequence
from pathlib import Path

import zstandard
from kafka.record.default_records import DefaultRecordBatchBuilder

NO_PRODUCER = {"is_transactional": False, "producer_id": -1, "producer_epoch": -1, "base_sequence": -1}
COMPRESSOR = zstandard.ZstdCompressor()


class Builder(DefaultRecordBatchBuilder):  # type: ignore[misc]
    def _maybe_compress(self) -> bool:
        """Java's producer compresses a batch even when that makes it larger."""
        if self._compression_type:
            self._buffer[self.HEADER_STRUCT.size :] = COMPRESSOR.compress(self._buffer[self.HEADER_STRUCT.size :])
        return bool(self._compression_type)


def write_one_record_batches(partition: Path, keys: Sequence[int], values: Sequence[bytes], zstd: bool) -> None:
    partition.mkdir()
    now = int(time.time() * 1000)
    with (partition / f"{0:020}.log").open("wb") as segment:
        for offset, (key, value) in enumerate(zip(keys, values, strict=True)):
            batch = Builder(
                magic=2, compression_type=Builder.CODEC_ZSTD if zstd else 0, batch_size=1 << 20, **NO_PRODUCER
            )
            batch.append(0, now, b"%d" % key, value, [])
            segment.write(offset.to_bytes(8) + batch.build()[8:])  # the offset lies outside the checksum
