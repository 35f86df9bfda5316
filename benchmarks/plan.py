"""What the command line asked for: which rows, against which peers, on which streams, and how large."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.streams import Stream
from benchmarks.synthetic import GENERATED, STAND_INS

STREAMNB, SCIKIT, RIVER, VOWPAL, KAFKA_STREAMS = "streamnb", "scikit-learn", "River", "Vowpal Wabbit", "Kafka Streams"
PEERS = (SCIKIT, RIVER, VOWPAL, KAFKA_STREAMS)
LINEAR, LIGHTGBM, LAST_LABEL = "Linear model", "LightGBM", "Same as the last label"
QUICK = 10  # --quick is this many times smaller


@dataclass(frozen=True)
class Plan:
    scratch: Path
    streams: Path | None = None
    rows: str = ""  # a regular expression
    peers: str = ""  # another
    quick: bool = False
    events: int | None = None
    seconds: float = 2.0

    def wants(self, row: str) -> bool:
        return bool(re.search(self.rows, row, re.IGNORECASE))

    def among(self, *peers: str) -> list[str]:
        return [peer for peer in peers if re.search(self.peers, peer, re.IGNORECASE)]

    def size(self, usual: int) -> int:
        return self.events or (usual // QUICK if self.quick else usual)

    @property
    def patience(self) -> float:
        """For how many CPU-seconds a peer is measured, if it has not finished by then."""
        return self.seconds / 2 if self.quick else self.seconds

    @property
    def stream_names(self) -> list[str]:
        if self.streams is None:
            return list(STAND_INS)
        return sorted(path.name.removesuffix(".jsonl.gz") for path in self.streams.glob("*.jsonl.gz"))

    @property
    def stand_ins(self) -> list[str]:
        return [name for name in STAND_INS if not (self.streams and name in self.stream_names)]

    def stream(self, name: str) -> Stream:
        return _stream(name, None if name in GENERATED or name in self.stand_ins else self.streams)


@cache
def _stream(name: str, folder: Path | None) -> Stream:
    return Stream.read(folder, name) if folder else (STAND_INS | GENERATED)[name](name)
