from dataclasses import replace

import pytest

from streamnb.errors import Cause, Problem
from streamnb.join.router import Router
from streamnb.kafka.batches.decode import Fetched
from streamnb.kafka.group import Turn
from streamnb.runtime.lifecycle import Lifecycle
from streamnb.service.outputs import OutputTopics
from streamnb.settings.load import Settings
from tests.settings.test_join import JOIN, KAFKA
from tests.wire.making import make_records

SETTINGS, MAX_BYTES = Settings.model_validate({"fields": {"text": "text"}, "kafka": KAFKA, "join": JOIN}), 100_000


def routed(topic, values, unreadable=()):
    """What the turn would write, and how many records were passed over."""
    lifecycle, turn, records = Lifecycle(), Turn(), replace(make_records(values), topic=topic)
    damage = [(make_records(unreadable), Problem(Cause.MALFORMED, "Damaged.", "Send it again."))] if unreadable else []
    topics = OutputTopics(SETTINGS.kafka, lifecycle.stats, lambda topic: MAX_BYTES)
    Router(SETTINGS, lifecycle, admin=None).route(Fetched(records, damage, len(values), -1), turn, topics, MAX_BYTES)
    return turn.outputs, lifecycle.stats.skipped


def test_an_event_and_its_label_go_to_one_partition_however_the_id_is_written():
    def homes(outputs):
        return {records.keys[row]: partition for _, partition, records in outputs for row in range(len(records))}

    events, _ = routed("events", [{"id": number, "text": "hi"} for number in range(50)])
    labels, _ = routed("verdicts", [{"id": str(number), "label": "ham"} for number in reversed(range(50))])
    assert homes(events) == homes(labels)
    assert (len(homes(events)), set(homes(events).values())) == (50, set(range(6)))


@pytest.mark.parametrize(("topic", "letters", "skipped"), [("events", 0, 2), ("predictions", 0, 2), ("verdicts", 2, 0)])
def test_no_record_of_a_damaged_batch_goes_unnoticed(topic, letters, skipped):
    outputs, passed_over = routed(topic, [], unreadable=[b"", b""])
    assert (sum(len(records) for *_, records in outputs), passed_over) == (letters, skipped)
