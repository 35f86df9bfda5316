"""Every command on an old release of Kafka, and on servers that offer only some of its APIs."""

import tomllib
from contextlib import ExitStack

import pytest
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from streamnb.join import service
from tests.broker.cluster import Cluster
from tests.broker.local import OLD_VERSION
from tests.broker.proxy import Proxy
from tests.broker.test_join import Joining
from tests.broker.test_readme import walk_through
from tests.waiting import eventually

OPTIONAL = ["DescribeCluster", "DescribeConfigs", "DescribeGroups", "DescribeTransactions", "DeleteRecords"]
OPTIONAL += ["OffsetForLeaderEpoch", "OffsetCommit", "ListGroups", "DescribeAcls"]
# The client guesses a server's release from such versions as these, and takes this one for Kafka 2.4.
OLDEST = {"Produce": 8, "Fetch": 11, "ListOffsets": 5, "Metadata": 7, "FindCoordinator": 1, "AddPartitionsToTxn": 1}
OLDEST |= {"TxnOffsetCommit": 3, "OffsetFetch": 7, "JoinGroup": 5, "SyncGroup": 3, "Heartbeat": 3, "LeaveGroup": 3}
OLDEST |= {"CreateTopics": 2, "DescribeLogDirs": None, "DescribeClientQuotas": None}


def wait_until_unfenced(kafka):
    """This release opens its port before that, and librdkafka's admin client never recovers from an empty cluster."""
    eventually(lambda: KafkaAdminClient(bootstrap_servers=kafka.brokers).close() is None, ignoring=KafkaError)


@pytest.fixture(scope="module")
def old_kafka(local_kafka):
    with local_kafka(version=OLD_VERSION) as kafka:
        wait_until_unfenced(kafka)
        yield kafka


@pytest.fixture
def proxies():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def offering(proxies, deploy, cluster):
    """Makes a deployment that reaches its cluster through a proxy, which outlasts its workers."""

    def make(newest, on=cluster, **options):
        proxy = proxies.enter_context(Proxy(on.brokers, newest))
        return deploy(on, settings={"kafka.brokers": proxy.brokers}, **options), proxy

    return make


@pytest.fixture
def use_every_command(streamnb, monkeypatch):
    def use(site):
        def succeed(*arguments):
            done = streamnb(*arguments, "-c", str(site.file))
            assert done.status == 0, done.out + done.err

        assert "--create-topics" in streamnb("check", "-c", str(site.file)).out
        succeed("check", "--create-topics")
        site.teach(30)
        done = streamnb("init", "--topic", site.labels, "--brokers", ",".join(site.settings.kafka.brokers))
        assert "text" in tomllib.loads(done.out)["fields"]

        worker = site.embed().serving()
        site.ask(4)
        site.answered(4)
        succeed("check")
        site.finish()
        assert worker.stats.aborts == 0

        succeed("snapshots", "rollback", "--skip", f"{site.labels}:0:10-14")
        site.embed().serving().has_learned(25).stop()

        monkeypatch.setattr(service, "TRIM_EVERY", 0)
        join = Joining(site, {"join.output": (output := site.cluster.create()), "kafka.labelled": [output]})
        running = join.embed()
        join.send("a")
        join.send_feedback("spam", "a")
        assert [(event["id"], event["label"]) for event in site.answered(1, output)] == [("a", "spam")]
        running.stop()

    return use


def test_the_readme_s_walk_through_works_on_an_old_kafka(old_kafka, tmp_path):
    walk_through(old_kafka.brokers, tmp_path)


def test_every_command_works_on_an_old_kafka(old_kafka, deploy, use_every_command):
    use_every_command(deploy(Cluster(old_kafka.brokers), create=False))


def test_every_command_works_on_a_server_with_no_optional_api(offering, use_every_command):
    site, proxy = offering(OLDEST | dict.fromkeys(OPTIONAL), create=False)
    use_every_command(site)
    assert not proxy.refused


def test_check_names_the_optional_apis_that_a_server_lacks(offering, streamnb):
    site, _ = offering({"DescribeConfigs": None, "DescribeGroups": None, "DescribeCluster": 1})
    done = streamnb("check", "-c", str(site.file))
    assert done.status == 0
    assert "without DescribeConfigs, DescribeGroups\n" in done.out
    assert "assumed to take records of 1 MB" in done.out
    assert "Grant" not in done.out


def test_a_server_that_cannot_create_topics_is_told_which_to_make(offering, streamnb):
    site, _ = offering({"CreateTopics": None}, create=False)
    site.cluster.create(site.dead)
    site.cluster.create(site.events)
    done = streamnb("check", "--create-topics", "-c", str(site.file))
    assert done.status == 1
    for words in site.labels, "CreateTopics", "6 partitions", "retention.ms=-1":
        assert words in done.out


def test_reading_goes_on_under_a_new_leader_epoch_without_offset_for_leader_epoch(old_kafka, offering):
    site, _ = offering({"OffsetForLeaderEpoch": None}, Cluster(old_kafka.brokers))
    site.teach(10)
    worker = site.embed().serving()
    old_kafka.stop()
    old_kafka.start(0)
    wait_until_unfenced(old_kafka)
    site.teach(10)
    site.ask(4)
    worker.has_learned(20)
    site.finish()


@pytest.mark.parametrize(
    ("api", "newest", "named"),
    [
        ("TxnOffsetCommit", 2, "TxnOffsetCommit v3"),
        ("OffsetFetch", 6, "OffsetFetch v7"),
        ("JoinGroup", 4, "JoinGroup v5"),
        ("SyncGroup", 2, "SyncGroup v3"),
        ("Heartbeat", 2, "Heartbeat v3"),
        ("LeaveGroup", 2, "LeaveGroup v3"),
        ("ListOffsets", 1, "ListOffsets v2"),
        ("EndTxn", None, "EndTxn"),
    ],
)
def test_a_server_that_lacks_what_exactly_once_needs_is_refused_by_name(offering, streamnb, api, newest, named):
    site, _ = offering({api: newest})
    done = streamnb("check", "-c", str(site.file))
    assert done.status == 1
    assert named in done.out
    assert named in str(site.embed().failure())
    assert named in str(Joining(site).embed().failure())
