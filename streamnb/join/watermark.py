"""How far the inputs have really been read. Default labels and expiry go by this, and never by the clock.

A record's timestamp says nothing of the records behind it, and an idle partition has no records. So a router notes the
time, asks where its partitions end, and sends a mark to every matcher once it has read that far. A matcher's horizon is
the oldest of the latest marks, so one lagging or dead sibling holds it back.
"""

from collections.abc import Collection, Mapping

from streamnb.join.messages import PartitionWatermark

PartitionKey = tuple[str, int]  # a topic and a partition


class PendingWatermarks:
    """The router's side: marks that wait for their partition to be read up to an offset."""

    def __init__(self) -> None:
        self._waiting: dict[PartitionKey, tuple[int, PartitionWatermark]] = {}

    def set(self, time: int, ends: Mapping[PartitionKey, int], partitions: Mapping[str, int]) -> None:
        """`time` is from before the ends were asked for. An unmet goal stays, or a flood would keep it out of reach."""
        for place, end in ends.items():
            self._waiting.setdefault(place, (end, PartitionWatermark(time, *place, partitions[place[0]])))

    def reached(self, positions: Mapping[PartitionKey, int]) -> list[PartitionWatermark]:
        met = [place for place, (end, _) in self._waiting.items() if positions[place] >= end]
        return [self._waiting.pop(place)[1] for place in met]


class Watermark:
    """The matcher's side. It need not be stored: forgetting it only puts off what is due until the next marks."""

    def __init__(self, topics: Collection[str]) -> None:
        self._topics = topics
        self._times: dict[PartitionKey, int] = {}
        self._latest: dict[str, PartitionWatermark] = {}

    def note(self, mark: PartitionWatermark) -> None:
        place = mark.topic, mark.partition
        self._times[place] = max(mark.time, self._times.get(place, mark.time))
        if mark.time >= self._latest.get(mark.topic, mark).time:
            self._latest[mark.topic] = mark

    @property
    def time(self) -> int | None:
        """None until every partition of every input has been heard from."""
        counts = {topic: self._latest[topic].partitions if topic in self._latest else 1 for topic in self._topics}
        places = [(topic, partition) for topic, count in counts.items() for partition in range(count)]
        return min(map(self._times.__getitem__, places)) if self._times.keys() >= set(places) else None
