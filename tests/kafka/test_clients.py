import pytest

from streamnb.errors import SettingsError
from streamnb.kafka import clients
from streamnb.settings.kafka import RESERVED
from streamnb.settings.load import load_settings

KAFKA = {"brokers": '"127.0.0.1:1"', "group": '"g"', "labelled": '["in"]', "predictions": '"out"'}
SASL = 'security_protocol = "sasl_plaintext"\nsasl_mechanism = "plain"\nsasl_plain_username = "u"\n'


@pytest.fixture
def load(tmp_path):
    def kafka(client="", **changes):
        lines = "".join(f"{name} = {value}\n" for name, value in (KAFKA | changes).items())
        (tmp_path / "s.toml").write_text(f'[fields]\ntext = "text"\n[kafka]\n{lines}[kafka.client]\n{client}')
        return load_settings(tmp_path / "s.toml").kafka

    return kafka


def test_dead_letters_are_named_after_the_predictions(load):
    assert load().outputs == ("out", "out.dead-letters")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"predictions": '"in"'}, "both an input and an output"),
        ({"unlabelled": '["out.dead-letters"]'}, "both an input and an output"),
        ({"labelled": "[]"}, "at least one topic"),
        ({"labelled": '["two words"]'}, "only letters"),
        ({"brokers": '"kafka://127.0.0.1:1"'}, "a host and a port"),
        ({"brokers": '"127.0.0.1:99999"'}, "a host and a port"),
    ],
)
def test_wrong_topics_and_brokers_are_refused(load, changes, message):
    with pytest.raises(SettingsError, match=message):
        load(**changes)


@pytest.mark.parametrize("name", [*clients.REQUIRED, "acks", "transactional_id", "value_deserializer", '"group.id"'])
def test_a_client_setting_that_would_break_a_promise_is_refused(load, name):
    with pytest.raises(SettingsError, match="cannot be set"):
        load(f"{name} = 1")


def test_every_reserved_name_is_one_that_the_client_knows():
    assert RESERVED.keys() <= clients.KNOWN.keys()


def test_values_from_the_environment_get_the_type_that_the_client_expects(load, monkeypatch):
    for name, value in {"SASL_PLAIN_PASSWORD": "0123", "FETCH_MAX_WAIT_MS": "40", "METRICS_ENABLED": "true"}.items():
        monkeypatch.setenv(f"STREAMNB_KAFKA__CLIENT__{name}", value)
    kafka = load(SASL + '"compression.type" = "ZSTD"')
    assert clients.client_options(kafka) == {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": "u",
        "sasl_plain_password": "0123",
        "compression_type": "zstd",
        "fetch_max_wait_ms": 40,
        "metrics_enabled": True,
    }
    assert "0123" not in repr(kafka)


@pytest.mark.parametrize(
    ("client", "message"),
    [
        ("sesion_timeout_ms = 1", 'Did you mean "session_timeout_ms"'),
        ('session_timeout_ms = "secret"', "a whole number"),
        ('security_protocol = "secret"', "one of PLAINTEXT, SSL"),
        ('selector = "secret"', "a Python object"),
        ('sasl_plain_password = "secret"', "no effect while security_protocol is PLAINTEXT"),
        (SASL + 'sasl_plain_password = "secret"\nssl_cafile = "ca.pem"', "to SSL or SASL_SSL"),
        (SASL, "needs kafka.client.sasl_plain_password"),
        ('security_protocol = "SSL"\nssl_cafile = "absent.pem"', "ssl_cafile cannot be loaded"),
    ],
)
def test_a_client_setting_that_cannot_work_is_explained_without_its_value(load, client, message):
    with pytest.raises(SettingsError, match=message) as raised:
        clients.client_options(load(client))
    assert "secret" not in str(raised.value)
