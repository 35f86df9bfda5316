"""One contender's turn at one workload."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.streams import Stream


@dataclass(frozen=True)
class Job:
    name: str  # its consumer group
    folder: Path
    brokers: str
    stream: Stream
    history: str  # the topic of events to learn beforehand
    events: str  # the topic to work through
    label_every: int  # 0: no event there has a label; 1: all have
    live: bool = False  # tune for latency, not for throughput

    @property
    def predictions(self) -> str:
        return f"{self.name}.predictions"

    @property
    def dead_letters(self) -> str:
        return f"{self.name}.dead-letters"
