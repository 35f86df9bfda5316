"""A deployment whose group Kafka has forgotten goes on where it was, or stops and says that it cannot know."""

import json
import shutil
import time

import pytest

from streamnb.kafka.errors import Gap
from tests.broker.deployment import BAD, labelled, spread, unlabelled
from tests.broker.test_history import command
from tests.waiting import eventually


def run(site, **flags):
    """Let a worker answer all that there is, and stop it."""
    worker = site.embed(**flags).serving()
    site.settle()
    worker.stop()


def lose_snapshots(site):
    shutil.rmtree(site.folder / "snapshots")


def sources(site):
    return sorted((answer["source"]["partition"], answer["source"]["offset"]) for answer in site.answers())


@pytest.mark.parametrize("start", ["earliest", "latest"])
@pytest.mark.parametrize("also_lost", ["nothing", "snapshots", "answers"])
def test_after_its_offsets_expire_a_group_answers_just_what_came_meanwhile(deploy, start, also_lost):
    site = deploy(settings={"kafka.start": start})
    site.teach(20)
    run(site)
    answered = site.ask(3000) + site.cluster.write(site.events, spread([BAD] * 2, 2))
    run(site)
    site.cluster.forget_group(site.group)
    if also_lost == "snapshots":
        lose_snapshots(site)
    elif also_lost == "answers":
        site.cluster.expire_all(site.predictions)
        site.cluster.expire_all(site.dead)
        answered = []
    meanwhile = site.ask(6)

    run(site)

    site.answered(len(answered) + 6)
    assert sources(site) == sorted(answered + meanwhile)


def test_two_replicas_resume_a_group_that_crashed_though_partitions_were_added(deploy):
    site = deploy(partitions=3)
    site.teach(20)
    site.cluster.write(site.labels, [BAD])
    worker = site.start().serving()
    site.ask(30)
    site.settle()
    worker.kill()
    site.cluster.forget_group(site.group)
    for topic in (site.events, site.predictions):
        site.cluster.grow(topic, 5)
    site.partitions = 5
    site.ask(10)

    site.embed(), site.embed()

    site.settle()
    site.check_one_answer_each()


@pytest.mark.parametrize("also_lost", ["snapshots", "the last saved offsets"])
def test_with_no_trace_of_its_last_answer_a_group_stops_until_the_gap_is_accepted(deploy, also_lost):
    site = deploy(partitions=1)
    site.teach(20)
    worker = site.embed().serving()
    eventually(lambda: list(site.folder.glob("snapshots/*/offsets.json")))
    shutil.copytree(site.folder / "snapshots", site.folder / "earlier")  # as a crash would leave it
    site.ask(5)
    site.settle()
    worker.stop()
    site.cluster.forget_group(site.group)
    site.cluster.expire_all(site.predictions)
    lose_snapshots(site)
    if also_lost != "snapshots":
        shutil.copytree(site.folder / "earlier", site.folder / "snapshots")

    error = site.embed().failure()

    assert isinstance(error, Gap)
    assert "nothing shows how far it was answered" in error.problem
    assert site.answers() == []
    run(site, accept_gap=True)
    assert len(site.answered(5)) == 5


@pytest.mark.parametrize("with_snapshots", [True, False])
def test_answers_to_a_topic_that_was_deleted_say_nothing_of_the_one_made_again(deploy, with_snapshots):
    def ask(count, key):
        site.cluster.write(site.events, [{"value": value, "key": key} for value in unlabelled(count)])

    site = deploy(partitions=1)
    site.teach(20)
    ask(5, b"old")
    run(site)
    site.cluster.delete(site.events)
    site.cluster.create(site.events)
    ask(8, b"new")
    if not with_snapshots:
        lose_snapshots(site)

    run(site)

    assert sorted(answer["source"]["offset"] for answer in site.answered(13)) == sorted([*range(5), *range(8)])


def test_a_dead_letter_of_another_deployment_makes_none_pass_over_an_event(deploy):
    other = deploy(partitions=1)
    other.teach(20)
    shared = {"kafka.labelled": [other.labels], "kafka.unlabelled": [other.events], "kafka.dead_letters": other.dead}
    new, forgotten = deploy(partitions=1, settings=shared), deploy(partitions=1, settings=shared)
    run(forgotten)
    forgotten.cluster.forget_group(forgotten.group)
    other.cluster.write(other.events, [*unlabelled(5), BAD, *unlabelled(2)])
    run(other)

    for site in (new, forgotten):
        run(site)
        assert len(site.answered(7, site.predictions)) == 7


def test_after_a_clean_stop_the_saved_offsets_are_enough_whatever_became_of_the_predictions_topic(deploy):
    site = deploy(partitions=1)
    site.teach(20)
    site.ask(5)
    run(site)
    site.cluster.forget_group(site.group)
    site.cluster.write(site.predictions, [b"another application's"])
    site.cluster.expire_all(site.predictions)
    meanwhile = site.ask(3)

    run(site)

    site.answered(3)
    assert sources(site) == meanwhile


def test_a_new_deployment_is_not_misled_by_anothers_predictions_in_its_topic(deploy):
    other = deploy(partitions=1)
    other.teach(30)
    other.ask(5)
    run(other)
    other.cluster.expire(other.predictions, 0, before=2)
    site = deploy(partitions=1, settings={"kafka.predictions": other.predictions})
    site.teach(20)
    site.cluster.expire(site.labels, 0, before=5)
    site.ask(4)

    run(site)

    assert len(site.answered(7, other.predictions)) == 7


@pytest.mark.parametrize("also_lost", ["nothing", "answers"])
def test_a_deployment_that_lost_its_offsets_and_snapshots_does_not_serve_from_the_labels_that_remain(deploy, also_lost):
    site = deploy(partitions=1)
    site.teach(50)
    site.ask(3)
    run(site)
    site.cluster.forget_group(site.group)
    site.cluster.expire(site.labels, 0, before=45)
    lose_snapshots(site)
    if also_lost == "answers":
        site.cluster.expire_all(site.predictions)

    assert isinstance(site.embed().failure(), Gap)
    assert site.snapshots() == []
    with pytest.raises(AssertionError):
        command(site, "check")


def test_a_deployment_that_lost_a_model_from_files_does_not_serve_from_the_topics_alone(deploy):
    site = deploy(partitions=1)
    (site.folder / "history.jsonl").write_bytes(b"\n".join(labelled(300, seed=9)))
    command(site, "replay", site.folder / "history.jsonl", "--save")
    site.teach(10)
    site.ask(3)
    run(site)
    lose_snapshots(site)

    assert "a model of 310 events" in site.embed().failure().problem


@pytest.fixture
def compacted(deploy):
    settings = {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0.01}
    return deploy(partitions=1, topic_settings={"labels": settings})


def teach_until_compacted(site):
    """Labels under a few keys, as when events are keyed by their user."""
    for seed in range(1, 600):
        values = labelled(20, seed)
        [*_, (_, last)] = site.cluster.write(site.labels, [{"value": v, "key": b"%d" % (len(v) % 3)} for v in values])
        if len(site.cluster.read(site.labels)) <= last:
            return
        time.sleep(0.2)
    raise AssertionError("The topic was never compacted.")


def test_a_replica_that_comes_to_labels_after_compaction_stops_until_the_gap_is_accepted(compacted):
    site = compacted
    run(site)
    teach_until_compacted(site)

    assert "Compaction has removed" in site.embed().failure().problem

    run(site, accept_gap=True)
    site.embed().serving()


def test_a_first_start_takes_a_compacted_topic_as_it_is_but_no_recount_does(compacted, capsys):
    site = compacted
    teach_until_compacted(site)
    run(site)
    stored = len(site.snapshots())

    assert "Compaction has removed" in site.embed(rebuild=True).failure().problem
    with pytest.raises(AssertionError):
        command(site, "snapshots", "rollback", "--to", "start")
    assert "Compaction has removed" in capsys.readouterr().err
    assert len(site.snapshots()) == stored

    lose_snapshots(site)
    assert "Compaction has removed" in site.embed().failure().problem


def test_a_deployment_refuses_the_snapshots_of_another_with_the_same_group_name(deploy):
    other = deploy(partitions=1)
    other.teach(20)
    run(other)
    site = deploy(settings={"kafka.group": other.group, "snapshots.location": str(other.folder / "snapshots")})

    assert "another deployment" in site.embed().failure().problem


def test_a_field_added_in_a_rolling_update_keeps_its_counts_though_an_old_replica_stores_last(deploy):
    site = deploy(partitions=1)
    site.teach(20)
    old = site.embed().serving()
    site.configure({"fields.country": "category"})
    new = site.embed().serving()
    events = [{"text": "hello", "country": label, "label": label} for label in ["billing", "delivery"] * 10]
    site.cluster.write(site.labels, [json.dumps(event) for event in events])
    new.has_learned(40).stop()
    site.teach(5, seed=3)
    old.has_learned(45).stop()

    restarted = site.embed().has_learned(45)

    assert "country" in {each.field for each in restarted.worker.engine.model.summary(50).telling["billing"]}
