"""TLS, SASL and permissions, on a broker with a listener for each."""

import datetime
import ipaddress

import pytest
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from streamnb.errors import StreamNBError
from streamnb.join import service
from streamnb.worker.checks import Checks
from tests.broker.cluster import Cluster
from tests.broker.test_join import Joining, expect
from tests.waiting import eventually

PASSWORD = "correct-horse"
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_PLAINTEXT", "SASLTLS": "SASL_SSL"}


def certify(folder, name, issuer=None):
    """Writes NAME.pem, with the key, and NAME.crt. With no issuer it is an authority."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    issuer_key, issuer_name = issuer or (key, subject)
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            issuer_name, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
        .sign(issuer_key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / f"{name}.crt").write_bytes(certificate)
    (folder / f"{name}.pem").write_bytes(secret + certificate)
    return key, subject


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    authority = certify(folder, "authority")
    certify(folder, "broker", authority)
    certify(folder, "worker", authority)
    certify(folder, "stranger")
    return folder


@pytest.fixture(scope="module")
def kafka(local_kafka, keys):
    modules = "org.apache.kafka.common.security"
    users = " ".join(f'user_{name}="{PASSWORD}"' for name in ("trusted", "limited"))
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "authority.crt",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required {users};",
        "listener.name.sasltls.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasltls.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:trusted;User:CN=worker",
    }
    scram = ["--add-scram", f"SCRAM-SHA-512=[name=trusted,password={PASSWORD}]"]
    with local_kafka(listeners=LISTENERS, settings=settings, format_options=scram) as kafka:
        yield kafka


@pytest.fixture(scope="module")
def cluster(kafka):
    return Cluster(kafka.brokers)


@pytest.fixture
def through(deploy, kafka, keys):
    """A deployment whose worker uses this listener, with the right settings except for `changes`."""

    def make(listener, **changes):
        client = {"security_protocol": LISTENERS.get(listener, listener)}
        if listener in ("TLS", "MUTUAL", "SASLTLS"):
            client["ssl_cafile"] = "authority.crt"
        if listener == "MUTUAL":
            client["ssl_certfile"] = "worker.pem"
        if listener.startswith("SASL"):
            mechanism = "PLAIN" if listener == "SASL" else "SCRAM-SHA-512"
            client |= {"sasl_mechanism": mechanism, "sasl_plain_username": "trusted", "sasl_plain_password": PASSWORD}
        port, client = changes.pop("port", listener), client | changes
        client = {
            name: str(keys / value) if value and name.endswith("file") else value for name, value in client.items()
        }
        settings = {f"kafka.client.{name}": value for name, value in client.items()}
        return deploy(partitions=1, settings=settings | {"kafka.brokers": [kafka.address(port)]})

    return make


def grants(site):
    """What docs/security.md says a worker needs."""
    topics = [(site.labels, "READ"), (site.events, "READ"), (site.predictions, "WRITE"), (site.dead, "WRITE")]
    needed = [("TOPIC", *each) for each in topics] + [("GROUP", site.group, "READ")]
    return [*needed, ("TRANSACTIONAL_ID", f"{site.group}.", "WRITE")]


def grant(site, rights, permission="ALLOW"):
    bindings = [
        AclBinding(
            ResourceType[kind],
            name,
            ResourcePatternType.PREFIXED if name.endswith(".") else ResourcePatternType.LITERAL,
            "User:limited",
            "*",
            AclOperation[operation],
            AclPermissionType[permission],
        )
        for kind, name, operation in rights
    ]
    for created in site.cluster.admin.create_acls(bindings).values():
        created.result(60)


def failed_checks(site):
    return [result.subject for result in Checks(site.settings, create_topics=False) if result.status == "FAIL"]


@pytest.mark.parametrize("listener", LISTENERS)
def test_the_worker_runs_through_each_kind_of_listener(through, listener):
    site = through(listener)
    site.teach(2000)
    site.ask(2000)

    site.embed()

    site.finish()


@pytest.mark.parametrize(
    ("listener", "changes", "cause"),
    [
        ("SASL", {"sasl_plain_password": "wrong-horse"}, "refused the user name or password"),
        ("SASLTLS", {"sasl_plain_password": "wrong-horse"}, "refused the user name or password"),
        ("SASL", {"sasl_mechanism": "SCRAM-SHA-256"}, "does not offer this SASL mechanism"),
        ("SASL", {"port": "PLAINTEXT"}, "does not expect SASL"),
        ("TLS", {"ssl_cafile": "stranger.crt"}, "certificate is not trusted"),
        ("MUTUAL", {"ssl_certfile": None}, "client certificate"),
        ("PLAINTEXT", {"port": "TLS"}, "TLS"),
        ("PLAINTEXT", {"port": "SASL"}, "may expect SASL"),
    ],
)
def test_wrong_credentials_end_the_worker_with_their_cause(through, listener, changes, cause):
    error = through(listener, **changes).embed().failure()

    assert isinstance(error, StreamNBError)
    assert cause in str(error)
    assert "horse" not in str(error)


def test_no_password_reaches_the_logs_or_a_snapshot(through):
    site = through("SASL")
    site.configure({"monitoring.log_level": "debug"})

    worker = site.start().serving()
    worker.stop()

    assert PASSWORD not in worker.log
    assert [PASSWORD.encode() in file.read_bytes() for file in site.folder.glob("snapshots/*/*")] == [False, False]


def test_the_documented_permissions_are_enough_and_losing_one_ends_the_worker(through):
    site = through("SASL", sasl_plain_username="limited")
    grant(site, grants(site))
    eventually(lambda: not failed_checks(site))
    site.teach(10)
    site.ask(10)
    worker = site.embed()
    site.answered(10)

    grant(site, [("TOPIC", site.predictions, "WRITE")], "DENY")
    eventually(lambda: failed_checks(site))
    site.ask(10)

    assert f'denied access to the topic "{site.predictions}"' in worker.failure().problem
    assert site.cluster.committed(site.group)[site.events, 0] == 10


def test_a_join_goes_on_labelling_as_it_gains_and_loses_the_right_to_read_predictions(through, monkeypatch):
    monkeypatch.setattr(service, "ASK_FOR_PREDICTIONS_EVERY", 0.5)
    join = Joining(site := through("SASL", sasl_plain_username="limited"))
    own = [("TOPIC", f"{site.group}.join.", operation) for operation in ("CREATE", "READ", "WRITE", "DELETE")]
    more = [("TOPIC", join.feedback, "READ"), ("TOPIC", site.labels, "WRITE"), ("GROUP", join.names.group, "READ")]
    grant(site, [*own, *more, *grants(site)])
    eventually(lambda: not failed_checks(site))
    running = join.embed()
    site.embed()
    join.send("a", "b")
    join.send_feedback("spam", "a")
    site.answered(2)
    assert join.emitted(1) == expect(["a"], (None, "spam"))

    grant(site, [("TOPIC", site.predictions, "READ")])
    running.until(lambda: running.stats.join.with_prediction == 1)

    grant(site, [("TOPIC", site.predictions, "READ")], "DENY")
    running.until(lambda: not running.worker._reads_predictions)
    join.send_feedback("ham", "b")
    assert join.emitted(3) == expect(["a"], (None, "spam"), ("spam", "spam")) + expect(["b"], (None, "ham"))


@pytest.mark.parametrize(
    ("missing", "named", "check"),
    [
        (0, ".labels", "topic"),
        (3, ".dead", "topic"),
        (4, "consumer group", "group"),
        (5, "transactional id", "transactions"),
    ],
)
def test_each_missing_permission_is_named_by_the_worker_and_by_check(through, missing, named, check):
    site = through("SASL", sasl_plain_username="limited")
    grant(site, [right for number, right in enumerate(grants(site)) if number != missing])

    eventually(
        lambda: [subject.split()[0] for subject in failed_checks(site)] == [check], what=lambda: failed_checks(site)
    )
    assert named in site.embed().failure().problem
