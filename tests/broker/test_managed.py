"""What managed clusters ask for: logging in with OAuth, and making topics without some of their settings."""

import sys
import uuid

import pytest

from streamnb.errors import SettingsError, StreamNBError
from streamnb.kafka import clients, oauth, topics
from tests.broker.cluster import Cluster
from tests.broker.deployment import PATIENCE
from tests.kafka.loopback_issuer import AUDIENCE, issuing
from tests.waiting import eventually

OAUTH = "org.apache.kafka.common.security.oauthbearer"


@pytest.fixture(scope="module")
def issuer():
    with issuing() as issuer:
        yield issuer


@pytest.fixture(scope="module")
def kafka(local_kafka, issuer):
    """The broker checks each token's signature, and ends a session when its token expires."""
    listener = {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "oauthbearer.sasl.jaas.config": f'{OAUTH}.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="own";',
        "oauthbearer.sasl.server.callback.handler.class": f"{OAUTH}.OAuthBearerValidatorCallbackHandler",
        "oauthbearer.connections.max.reauth.ms": 3_600_000,
        "sasl.oauthbearer.jwks.endpoint.url": f"{issuer.url}/keys",
        "sasl.oauthbearer.expected.audience": AUDIENCE,
        "sasl.oauthbearer.expected.issuer": issuer.url,
        "sasl.oauthbearer.clock.skew.seconds": 0,
    }
    settings = {f"listener.name.oauth.{name}": value for name, value in listener.items()}
    kafka = local_kafka(listeners={"OAUTH": "SASL_PLAINTEXT"}, settings=settings)
    kafka.java.insert(1, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer.url}/keys")
    with kafka:
        yield kafka


@pytest.fixture(scope="module")
def cluster(kafka):
    return Cluster(kafka.brokers)


@pytest.fixture
def with_oauth(deploy, kafka, issuer):
    oauth.token_provider.cache_clear()
    issuer.lifetime, issuer.outage, issuer.granted = 3600, None, []

    def make(**changes):
        settings = {f"kafka.client.{name}": value for name, value in (issuer.client_settings() | changes).items()}
        return deploy(partitions=1, settings=settings | {"kafka.brokers": [kafka.address("OAUTH")]})

    return make


def test_a_worker_outlives_its_tokens(with_oauth, issuer):
    site, issuer.lifetime = with_oauth(), 4
    site.teach(100)
    site.ask(100)
    worker = site.embed()
    site.answered(100)

    so_far = len(issuer.granted)
    worker.until(lambda: len(issuer.granted) >= so_far + 3)
    site.ask(100)

    site.finish()


def test_a_worker_waits_for_its_issuer_and_logs_no_secret(with_oauth, issuer):
    site, issuer.outage = with_oauth(), (503, {})
    site.configure({"monitoring.log_level": "debug"})
    worker = site.start()
    eventually(lambda: "OAuth issuer" in worker.log, PATIENCE, lambda: worker.log)

    issuer.outage = None
    worker.serving().stop()

    [token] = issuer.granted
    assert [secret in worker.log for secret in ("horse", token)] == [False, False]


def test_a_worker_ends_when_its_client_is_revoked(with_oauth, issuer):
    issuer.lifetime = 4
    worker = with_oauth().embed().serving()

    issuer.outage = 401, {"error": "invalid_client"}

    assert "refused the client" in str(worker.failure())


def test_a_worker_goes_on_after_an_outage_that_outlasts_its_token(with_oauth, issuer):
    site, issuer.lifetime = with_oauth(), 4
    site.teach(10)
    worker = site.embed().serving()
    issuer.outage = 503, {}
    worker.until(lambda: worker.stats.waiting_for)

    site.ask(10)
    issuer.outage = None

    site.finish()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sasl_oauthbearer_client_secret": "wrong horse"}, "refused the client"),
        ({"sasl_oauthbearer_scope": "another-audience"}, "broker refused the OAuth token"),
    ],
)
def test_a_refused_client_or_token_ends_the_worker_with_its_cause(with_oauth, changes, cause):
    error = with_oauth(**changes).embed().failure()

    assert isinstance(error, StreamNBError)
    assert cause in str(error)


def test_msk_without_its_extra_ends_the_worker(deploy, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    site = deploy(settings={"kafka.client.security_protocol": "SASL_SSL", "kafka.client.sasl_mechanism": "AWS_MSK_IAM"})

    error = site.embed().failure()

    assert isinstance(error, SettingsError)
    assert "[msk]" in error.remedy


SETTINGS = {
    "cleanup.policy": "compact",
    "segment.ms": "9000",
    "delete.retention.ms": "9000",
    "min.insync.replicas": "2",
}


@pytest.fixture
def create(deploy):
    """Makes a topic, with a value that the broker refuses for each of these settings."""

    def create(*refused):
        name, configs = f"t{uuid.uuid4().hex}", SETTINGS | dict.fromkeys(refused, "-5")
        with clients.admin(deploy(create=False).settings.kafka) as admin:
            topics.create(admin, name, {"num_partitions": 1, "replication_factor": 1, "configs": configs})
        return name

    return create


@pytest.mark.parametrize("refused", [["segment.ms"], ["min.insync.replicas"], topics.TUNINGS])
def test_a_topic_is_made_without_just_the_tunings_that_are_refused(create, cluster, refused):
    topic = create(*refused)

    assert {name for name, value in SETTINGS.items() if cluster.setting(topic, name) != value} == set(refused)


def test_a_topic_is_never_made_without_a_setting_that_keeps_its_records(create):
    with pytest.raises(StreamNBError, match=r"(?s)could not be created.*cleanup\.policy"):
        create("cleanup.policy")
