"""Reads a sample of a topic for `streamnb init`, without joining a group or committing anything."""

from streamnb.kafka import clients
from streamnb.kafka.errors import translate_errors
from streamnb.kafka.internals.reader import FetchReader
from streamnb.kafka.ranges import read_ranges, retained_ranges
from streamnb.records import Records
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.settings.kafka import KafkaSettings


def sample_topic(kafka: KafkaSettings, topic: str, count: int) -> list[Records]:
    """Up to `count` of the newest committed records, spread over the partitions."""
    with translate_errors():
        retained = retained_ranges(kafka, topic)
        with clients.consumer(kafka) as consumer:
            lifecycle = Lifecycle()
            reader, span = FetchReader(consumer, [topic], lifecycle.wake_up), -(-count // len(retained))
            while True:  # markers, compaction and empty partitions leave a span with fewer records than offsets
                ranges = {partition: offsets[-span:] for partition, offsets in retained.items()}
                sample = list(read_ranges(reader, lifecycle, ranges))
                if sum(map(len, sample)) >= count or ranges == retained:
                    return _newest(sample, count)
                span *= 2


def _newest(sample: list[Records], count: int) -> list[Records]:
    """Cut the sample down to `count` records, by keeping the same share of each batch, from its end."""
    total, seen, kept = max(sum(map(len, sample)), count, 1), 0, []
    for records in sample:
        share = (seen + len(records)) * count // total - seen * count // total
        seen += len(records)
        if share:
            kept.append(records.take(slice(len(records) - share, None)))
    return kept
