"""How far the inputs have really been read. Default labels and expiry go by this, and never by the clock.

A record's timestamp says nothing of the records behind it, and an idle partition has no records. So a router notes the
time, asks where its input partitions end, and once it has read that far sends each one's watermark to every matcher.
A matcher's own watermark is the oldest of those, so one lagging or dead replica holds it back.
"""

from collections.abc import Collection, Mapping

from streamnb.join.messages import PartitionWatermark

PartitionKey = tuple[str, int]  # a topic and a partition


class PendingWatermarks:
    """The router's side: watermarks that wait for their partition to be read up to an offset."""

    def __init__(self) -> None:
        self._waiting: dict[PartitionKey, tuple[int, PartitionWatermark]] = {}

    def add(self, time: int, ends: Mapping[PartitionKey, int], partitions: Mapping[str, int]) -> None:
        """`time` is from before the ends were asked for. A pending watermark stays, or a flood could starve it."""
        for key, end in ends.items():
            self._waiting.setdefault(key, (end, PartitionWatermark(time, *key, partitions[key[0]])))

    def reached(self, positions: Mapping[PartitionKey, int]) -> list[PartitionWatermark]:
        reached = [key for key, (end, _) in self._waiting.items() if positions[key] >= end]
        return [self._waiting.pop(key)[1] for key in reached]


class Watermark:
    """The matcher's side. It need not be stored: forgetting it only puts off what is due until the next watermarks."""

    def __init__(self, topics: Collection[str]) -> None:
        self._topics = topics
        self._times: dict[PartitionKey, int] = {}
        self._latest: dict[str, PartitionWatermark] = {}

    def note(self, message: PartitionWatermark) -> None:
        key = message.topic, message.partition
        self._times[key] = max(message.time, self._times.get(key, message.time))
        if message.time >= self._latest.get(message.topic, message).time:
            self._latest[message.topic] = message

    @property
    def time(self) -> int | None:
        """None until every partition of every input has been heard from."""
        counts = {topic: self._latest[topic].partitions if topic in self._latest else 1 for topic in self._topics}
        keys = [(topic, partition) for topic, count in counts.items() for partition in range(count)]
        return min(map(self._times.__getitem__, keys)) if self._times.keys() >= set(keys) else None
