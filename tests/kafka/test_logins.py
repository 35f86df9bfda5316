"""OAuth's tokens, and what AWS_MSK_IAM needs before it connects."""

import sys
from types import SimpleNamespace

import pytest
from botocore.session import Session

from streamnb.errors import SettingsError, StreamNBError
from streamnb.kafka import clients, logins, oauth
from streamnb.kafka.errors import IssuerUnavailable, is_retriable, translate_errors
from streamnb.settings.kafka import KafkaSettings
from tests.kafka.loopback_issuer import issuing

MSK = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}


def options(client):
    kafka = KafkaSettings(brokers="127.0.0.1:1", group="g", labelled="in", predictions="out", client=client)
    return clients.client_options(kafka)


@pytest.fixture
def issuer():
    oauth.token_provider.cache_clear()
    with issuing() as issuer:
        yield issuer


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, time=lambda: clock.now)
    monkeypatch.setattr(oauth, "time", clock)
    return clock


def provider(issuer, **changes):
    return logins.prepare(options(issuer.client_settings() | changes))["sasl_oauth_token_provider"]


def test_clients_share_a_token_until_half_its_life_has_passed(issuer, clock):
    first = provider(issuer).token()
    clock.now = 1799
    assert [provider(issuer).token()] == [first] == issuer.granted
    clock.now = 1800
    assert [first, provider(issuer).token()] == issuer.granted


@pytest.mark.parametrize("status", [429, 503])
def test_a_token_serves_through_an_outage_until_it_expires(issuer, clock, status):
    tokens = provider(issuer)
    issuer.outage, clock.now = (status, {}), 3000
    assert tokens.token() == issuer.granted[0]
    clock.now = 3600
    with pytest.raises(IssuerUnavailable) as raised:
        tokens.token()
    assert is_retriable(raised.value)
    issuer.outage = None
    assert tokens.token() == issuer.granted[1]


@pytest.mark.parametrize("grant", [{"access_token": "t"}, {"access_token": "t", "expires_in": "3599"}])
def test_a_lifetime_may_be_text_or_left_out(issuer, grant):
    issuer.outage = 200, grant
    assert provider(issuer).token() == "t"


def test_extensions_are_passed_on(issuer):
    tokens = provider(issuer, sasl_oauthbearer_extensions="logicalCluster=lkc-1, identityPoolId=pool=1")
    assert tokens.extensions() == {"logicalCluster": "lkc-1", "identityPoolId": "pool=1"}


@pytest.mark.parametrize(
    ("changes", "outage", "message"),
    [
        ({"sasl_oauthbearer_client_secret": "wrong horse"}, None, r"refused the client \(invalid_client\)"),
        ({}, (404, {}), "status 404 and no token"),
        ({}, (200, {"id_token": "horse"}), "status 200 and no token"),
        ({}, (503, {}), "OAuth issuer at 127.0.0.1:.* status 503"),
        ({"sasl_oauthbearer_token_endpoint_url": "file:///token"}, None, "not a web address"),
        ({"sasl_oauthbearer_token_endpoint_url": "http://me:horse@127.0.0.1/token"}, None, "no credentials in it"),
        ({"sasl_oauthbearer_extensions": "horse"}, None, "name=value"),
        (MSK, None, "no effect while sasl_mechanism is AWS_MSK_IAM"),
    ],
)
def test_a_login_that_cannot_work_is_explained_without_its_secret(issuer, aws, changes, outage, message):
    issuer.outage = outage
    with pytest.raises(StreamNBError, match=message) as raised, translate_errors():
        provider(issuer, **changes)
    assert "horse" not in str(raised.value)


@pytest.mark.parametrize("name", oauth.NEEDED)
def test_a_missing_oauth_setting_is_named(issuer, name):
    with pytest.raises(SettingsError, match=f"needs kafka.client.{name}"):
        options({key: value for key, value in issuer.client_settings().items() if key != name})


@pytest.fixture
def aws(monkeypatch, tmp_path):
    """Made-up keys, so that botocore looks for no others."""
    environment = {"ACCESS_KEY_ID": "key", "SECRET_ACCESS_KEY": "secret", "EC2_METADATA_DISABLED": "true"}
    environment |= dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], str(tmp_path / "absent"))
    for name, value in (environment | {"DEFAULT_REGION": "eu-west-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    logins.require_aws_identity.cache_clear()


def test_msk_needs_only_keys_and_a_region(aws):
    assert logins.prepare(options(MSK)) == {}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda patch: patch.setitem(sys.modules, "botocore", None), r"pip install '\.\[msk\]'"),
        (lambda patch: patch.delenv("AWS_DEFAULT_REGION"), "Set AWS_DEFAULT_REGION"),
        (lambda patch: patch.setenv("AWS_PROFILE", "absent"), r"profile \(absent\)"),
        (lambda patch: patch.setattr(Session, "get_credentials", lambda _: None), "no AWS credentials"),
        (lambda patch: patch.setitem(MSK, "security_protocol", "SASL_PLAINTEXT"), "only over TLS"),
    ],
)
def test_what_msk_lacks_is_named_before_any_connection(aws, monkeypatch, spoil, message):
    spoil(monkeypatch)
    with pytest.raises(SettingsError, match=message):
        logins.prepare(options(MSK))
