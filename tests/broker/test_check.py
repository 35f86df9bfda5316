import pytest

from streamnb.cli import main
from tests.ports import free_ports


@pytest.fixture
def check(capsys):
    def run(site, *flags):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(["check", *flags, "-c", str(site.file)])
        lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith(("ok", "warn", "FAIL"))]
        return ended.value.code, {line[6:].partition(":")[0]: line for line in lines}

    return run


def test_missing_topics_fail_until_they_are_created_with_sound_settings(deploy, check):
    site = deploy(create=False)
    site.cluster.create(site.events, partitions=4)

    status, lines = check(site)

    assert status == 1
    assert [subject for subject, line in lines.items() if "--create-topics" in line] == [
        f"topic {topic}" for topic in (site.labels, site.predictions, site.dead)
    ]
    status, lines = check(site, "--create-topics")
    assert (status, {line[:4] for line in lines.values()}) == (0, {"ok  "})
    assert site.cluster.setting(site.labels, "retention.ms") == "-1"
    assert len(site.cluster.partitions(site.predictions)) == 4


def test_checking_does_not_disturb_a_running_worker(deploy, check):
    site = deploy(topic_settings={"labels": {"cleanup.policy": "compact"}})
    worker = site.embed().serving()

    status, lines = check(site)
    site.ask(5)
    site.finish()

    assert (status, worker.stats.aborts) == (0, 0)
    assert "1 replica running" in lines[f"group {site.group}"]
    assert lines[f"topic {site.labels}"].startswith("warn")


def test_a_gap_and_changed_settings_are_found_before_a_start(deploy, check):
    site = deploy(partitions=1)
    site.teach(5)
    site.embed().has_learned(5).stop()
    site.teach(5)
    site.cluster.expire(site.labels, 0, before=7)

    assert "Offsets 5 to 6" in check(site)[1]["labelled history"]
    site.configure({"fields.channel": "text"})
    assert "--rebuild" in check(site)[1]["snapshot"]


def test_each_thing_that_cannot_be_reached_gets_its_own_line(deploy, check):
    site, (closed,) = deploy(create=False), free_ports(1)
    (site.folder / "a file").touch()
    site.configure({"kafka.brokers": [f"127.0.0.1:{closed}"], "kafka.client.bootstrap_timeout_ms": 300})
    site.configure({"snapshots.location": "a file", "registry.url": f"http://127.0.0.1:{closed}"})

    status, lines = check(site)

    assert status == 1
    assert [subject for subject, line in lines.items() if line.startswith("FAIL")] == [
        "snapshot store",
        "schema registry",
        "brokers",
    ]
