"""Real Apache Kafka for the tests: in a container where a Docker engine runs, and else from Maven Central's jars."""

import os
from contextlib import closing

import pytest

from tests.broker.cluster import Cluster
from tests.broker.local import VERSION, LocalKafka, missing_programs


def docker_runs():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as engine:
            return engine.ping()
    except Exception:
        return False


@pytest.fixture(scope="session")
def local_kafka(tmp_path_factory):
    """Makes a cluster of the test's own, which it may break or secure. That takes Java, with or without Docker."""

    def make(*arguments, version=VERSION, **options):
        if missing := missing_programs(version):
            needed = " and ".join(missing)
            reason = f"Kafka cannot be run: install {needed} (Java 17 and Maven), or for most tests, Docker."
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
        return LocalKafka(tmp_path_factory.mktemp("kafka"), *arguments, version=version, **options)

    return make


@pytest.fixture(scope="session")
def brokers(request):
    """The addresses of a cluster that tests share. TEST_BROKERS names one that is running already."""
    settings = {"log.cleaner.backoff.ms": 500, "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000}
    settings["log.retention.hours"] = 1_000_000  # or records with old timestamps would vanish in the middle of a test
    if running := os.environ.get("TEST_BROKERS"):
        yield running.split(",")
    elif docker_runs():
        from testcontainers.community.kafka import KafkaContainer

        container = KafkaContainer().with_kraft()
        single = {"transaction.state.log.replication.factor": 1, "transaction.state.log.min.isr": 1}
        for name, value in {**settings, **single, "auto.create.topics.enable": "false"}.items():
            container.with_env("KAFKA_" + name.upper().replace(".", "_"), str(value))
        with container:
            yield [container.get_bootstrap_server()]
    else:
        with request.getfixturevalue("local_kafka")(settings=settings) as kafka:
            yield kafka.brokers


@pytest.fixture(scope="session")
def cluster(brokers):
    return Cluster(brokers)


@pytest.fixture
def deploy(cluster, tmp_path):
    """Makes a deployment with topics of its own, and ends its workers after the test."""
    from tests.broker.deployment import Deployment

    made = []

    def make(on=cluster, **options):
        made.append(Deployment(on, tmp_path / str(len(made)), **options))
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()
