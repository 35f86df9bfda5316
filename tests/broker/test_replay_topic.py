"""`streamnb replay --topic`, on real Kafka."""

import json
import random
from pathlib import Path

import pytest

from tests.cli.running import write_events
from tests.model.made_up import messages

START = 1_700_000_000_000


@pytest.fixture
def deployment(deploy, streamnb):
    made = deploy(partitions=4, settings={"kafka.client.max_partition_fetch_bytes": 20_000})
    Path("streamnb.toml").write_text(made.file.read_text())
    return made


def test_a_topic_gives_what_a_file_of_its_events_in_time_order_gives(deployment, cluster, streamnb):
    rng, events = random.Random(0), [event | {"time": START + 60_000 * n} for n, event in enumerate(messages(3000))]
    records = [
        {"value": json.dumps(event), "partition": rng.choice([0, 0, 0, 1, 2]), "timestamp": event["time"]}
        for event in events
    ]
    places = cluster.write(deployment.labels, records, cluster.producer(batch_size=5000))
    Path("timed.toml").write_text(f'{deployment.file.read_text()}event.time = "time"\n')
    options = "--evaluate", "--delay", "2h", "--against", "timed.toml", "--report"
    topic = streamnb("replay", "--topic", deployment.labels, *options, "topic.json")
    file = streamnb("replay", write_events(events), "-c", "timed.toml", *options, "file.json")

    assert (topic.status, Path("topic.json").read_text()) == (0, Path("file.json").read_text())
    assert [answer | {"source": None} for answer in topic.answers] == [each | {"source": None} for each in file.answers]
    assert [(answer["source"]["partition"], answer["source"]["offset"]) for answer in topic.answers] == places
    assert topic.answers[-1]["learned"] == 2880
    groups = cluster.admin.list_consumer_groups().result(60).valid
    assert not [group for group in groups if deployment.group in group.group_id]


def test_aborted_records_are_passed_over_and_a_bad_one_is_named_by_its_place(deployment, cluster, streamnb):
    producer = cluster.producer(transactional_id=deployment.group)
    for end, count in ((producer.abort_transaction, 7), (producer.commit_transaction, 5)):
        producer.begin_transaction()
        cluster.write(deployment.labels, [json.dumps(event) for event in messages(count, seed=count)], producer)
        end()
    [(partition, offset)] = cluster.write(deployment.labels, [b"{oops"])
    cluster.read(deployment.labels)  # which waits for the markers
    done = streamnb("replay", "--topic", deployment.labels)
    problem, summary = done.err.splitlines()[:2]
    assert problem.startswith(f"{deployment.labels}:{partition}:{offset}: malformed")
    assert (done.status, summary) == (1, "Learned 5, predicted 0, refused 1.")


def test_an_empty_topic_and_a_missing_one_are_told_apart(deployment, streamnb):
    empty, missing = (streamnb("replay", "--topic", name, "--evaluate") for name in (deployment.labels, "no-such"))
    assert (empty.status, "No labelled event was evaluated." in empty.err) == (0, True)
    assert (missing.status > 0, "no-such" in missing.err, "Correct --topic" in missing.err) == (True, True, True)
