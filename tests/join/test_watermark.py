from streamnb.join.messages import PartitionWatermark
from streamnb.join.watermark import PendingWatermarks, Watermark


def watermark(*messages):
    found = Watermark(["events", "feedback"])
    for message in messages:
        found.note(PartitionWatermark(*message))
    return found.time


def test_there_is_no_watermark_until_every_partition_of_every_input_is_heard_from():
    assert watermark() is None
    assert watermark((9, "events", 0, 1)) is None
    assert watermark((9, "events", 0, 1), (9, "feedback", 0, 2)) is None


def test_the_slowest_partition_sets_the_watermark():
    messages = (9, "events", 0, 1), (3, "feedback", 1, 2), (20, "feedback", 0, 2)
    assert watermark(*messages) == 3
    assert watermark(*messages, (30, "feedback", 1, 2), (4, "feedback", 1, 2)) == 9


def test_a_new_partition_holds_the_watermark_until_it_has_been_read():
    assert watermark((9, "events", 0, 1), (5, "feedback", 0, 1), (9, "feedback", 0, 2)) is None


def test_a_topic_that_is_no_longer_an_input_holds_nothing_up():
    assert watermark((1, "former", 0, 5), (9, "events", 0, 1), (9, "feedback", 0, 1)) == 9


def test_a_watermark_waits_for_the_end_that_its_partition_had_and_a_flood_does_not_move_it():
    goals, place = PendingWatermarks(), ("feedback", 0)
    goals.add(1, {place: 100}, {"feedback": 3})
    assert goals.reached({place: 99}) == []
    goals.add(2, {place: 900}, {"feedback": 3})
    assert goals.reached({place: 100}) == [PartitionWatermark(1, "feedback", 0, 3)]
    assert goals.reached({place: 900}) == []
