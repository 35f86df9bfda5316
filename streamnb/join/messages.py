"""What the join keeps in its internal topics. Times are milliseconds since 1970.

Each is written as a MessagePack array, and is read for as long as `keep`: add fields only at the end, with defaults.
"""

from datetime import timedelta

from msgspec import Struct, msgpack

Rank = tuple[int, int, str, int, int]  # stated time, record's time, topic, partition, offset: the highest is the latest
RecordPosition = tuple[str, int, int]  # a record's topic, partition and offset
FINAL: Rank = (1 << 62, 0, "", 0, 0)  # outranks all feedback: the event came with a label of its own


class RecordParts(Struct, array_like=True, frozen=True, gc=False):
    """A record's contents, without its topic, partition or offset."""

    key: bytes | None
    value: bytes
    headers: bytes | None


class PendingEvent(Struct, array_like=True, frozen=True, gc=False, tag=0):
    arrived: int  # when the join read it, which `keep` counts from
    rank: Rank
    time: int  # its record's timestamp, which `default_after` counts from
    parts: RecordParts  # as it will be written out, but for its label


class Feedback(Struct, array_like=True, frozen=True, gc=False, tag=1):
    arrived: int
    rank: Rank
    label: str | None  # None withdraws the label
    original: RecordParts | None  # for its dead letter, for as long as it waits


class PartitionWatermark(Struct, array_like=True, frozen=True, gc=False, tag=2):
    """All that one input partition held at `time` comes before this message."""

    time: int
    topic: str
    partition: int
    partitions: int  # how many the topic had


class PendingPrediction(Struct, array_like=True, frozen=True, gc=False, tag=3):
    arrived: int
    source: RecordPosition  # the record that it answered
    text: bytes  # JSON, as it will be written into the labelled event


class JoinState(Struct, array_like=True, frozen=True, gc=False):
    """All that is known of one id."""

    event: PendingEvent | None = None
    feedback: Feedback | None = None
    emitted_label: str | None = None  # the label under which the event was last written for the worker
    prediction: PendingPrediction | None = None  # the answer that the event was given
    unpaired: tuple[PendingPrediction, ...] = ()  # answers to records that may be yet to come
    first_copy: Rank | None = None  # if the event was sent again; its own rank is that of its latest copy

    @property
    def is_empty(self) -> bool:
        return not (self.event or self.feedback or self.unpaired)

    @property
    def arrived(self) -> int:
        return (self.event or self.feedback or self.unpaired[-1]).arrived

    @property
    def record_bytes(self) -> int:
        """The size of the one record that it holds whole: the event, or until then the feedback."""
        parts = self.event.parts if self.event else self.feedback and self.feedback.original
        return len(parts.key or b"") + len(parts.value) + len(parts.headers or b"") if parts else 0

    @property
    def unlabelled_since(self) -> int | None:
        """The event's time, for as long as it could still take the default label."""
        if self.event is None or self.feedback or self.emitted_label:
            return None
        return min(self.event.time, self.event.arrived)  # or one from a fast clock could expire first

    @property
    def waits_for_label(self) -> bool:
        return bool(self.event and not self.feedback and not self.emitted_label)

    @property
    def waits_for_event(self) -> bool:
        return bool(self.feedback and self.feedback.label and not self.event)


# None only asks the matcher to look at what is due.
Message = PendingEvent | Feedback | PendingPrediction | PartitionWatermark | None

encode = msgpack.Encoder().encode
decode_message = msgpack.Decoder(Message).decode
decode_state = msgpack.Decoder(JoinState).decode


def milliseconds(duration: timedelta) -> int:
    return round(duration.total_seconds() * 1000)
