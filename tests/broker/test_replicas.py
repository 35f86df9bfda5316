"""The fault suite's short form, second half: replicas that come, go, freeze and doubt."""

from streamnb.runtime import identity
from tests.broker.faults import SETTINGS, Storm
from tests.waiting import eventually


def test_replicas_from_identical_settings_scale_out_and_in_under_load(deploy):
    faults = ["scale out and in", "partitions added", "upstream transaction left open", "scale out and in"]
    Storm(deploy(partitions=3, settings=SETTINGS), workers=1, rate=300).run(faults)


def test_a_replica_that_wakes_after_its_eviction_commits_nothing(deploy):
    Storm(deploy(settings=SETTINGS), workers=2, rate=300).run(["freeze at answered", "freeze at offsets-sent"])


def test_a_commit_in_doubt_neither_loses_nor_doubles(deploy):
    faults = ["commit reply cut", "commit reply lost", "transaction times out"]
    Storm(deploy(settings=SETTINGS), workers=1, rate=300).run(faults)


def test_a_stopped_replica_leaves_the_group_at_once(deploy):
    site = deploy(settings={"kafka.client.session_timeout_ms": 300_000})
    first, second = site.embed().serving(), site.embed().serving()
    assert len({member["group_instance_id"] for member in site.cluster.members(site.group)}) == 2

    first.stop()
    site.ask(10)

    second.until(lambda: second.stats.predictions.total() == 10)


def test_of_two_machines_with_one_name_one_ends_and_says_why(deploy, monkeypatch, tmp_path):
    site = deploy()
    first = site.embed().serving()
    monkeypatch.setattr(identity.tempfile, "tempdir", str(tmp_path))  # another machine has locks of its own
    second = site.embed()

    loser = eventually(lambda: next((worker for worker in (first, second) if not worker.running), None))

    assert "kafka.replica" in loser.failure().remedy
    site.ask(10)
    site.finish()
