"""Which of [snapshots] and the AWS_* variables decides where a request goes, and how it is signed."""

import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from streamnb.settings.snapshots import SnapshotSettings
from streamnb.snapshots.stores.location import open_store

ENDPOINT_VARIABLES = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]
KEYS = {"access_key_id": "explicit", "secret_access_key": "not-a-real-secret"}
AMBIENT_KEYS = {"AWS_ACCESS_KEY_ID": "ambient", "AWS_SECRET_ACCESS_KEY": "nor-is-this"}


class EmptyBucket(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<ListBucketResult></ListBucketResult>")

    def log_message(self, *arguments):
        """The tests' output stays clean."""


@contextmanager
def recording():
    with HTTPServer(("127.0.0.1", 0), EmptyBucket) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def meant():
    with recording() as server:
        yield server


@pytest.fixture
def other():
    with recording() as server:
        yield server


@pytest.fixture
def list_bucket(monkeypatch, other):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", other.url)

    def run(variables, **settings):
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(other=other.url))
        before = dict(os.environ)
        assert open_store(SnapshotSettings(location="s3://models", **settings), None).sizes() == {}
        assert set(os.environ.items()) ^ set(before.items()) == set()

    return run


@pytest.mark.parametrize(
    "variables",
    [
        *({name: "{other}"} for name in [*ENDPOINT_VARIABLES, "AWS_PROXY_URL"]),
        {"AWS_ALLOW_HTTP": "false"},
        {"AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "true"},
        {"AWS_S3_EXPRESS": "true"},
        {"AWS_BUCKET": "another"},
        {"AWS_REGION": "us-west-2"},
        {"AWS_DEFAULT_REGION": "us-west-2"},
        {"AWS_SESSION_TOKEN": "ambient"},
        {"AWS_TOKEN": "ambient"},
        AMBIENT_KEYS | {"AWS_SESSION_TOKEN": "ambient"},
        {"AWS_SKIP_SIGNATURE": "true"},
        {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "{other}", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": os.devnull},
    ],
    ids="+".join,
)
def test_no_variable_overrides_or_mixes_with_explicit_settings(list_bucket, meant, other, variables):
    list_bucket(variables, endpoint=meant.url, region="eu-north-1", **KEYS)
    assert other.requests == []
    [(path, headers)] = meant.requests
    assert path.startswith("/models?")
    key, _, region, *_ = headers.get("Authorization", "").partition("Credential=")[2].split("/")
    assert (key, region, headers["X-Amz-Security-Token"]) == ("explicit", "eu-north-1", None)


@pytest.mark.parametrize("rank", range(len(ENDPOINT_VARIABLES)), ids=ENDPOINT_VARIABLES)
def test_without_an_explicit_endpoint_the_most_specific_variable_serves(list_bucket, meant, rank):
    first, *rest = ENDPOINT_VARIABLES[rank:]
    list_bucket({first: meant.url} | dict.fromkeys(rest, "{other}"), **KEYS)
    assert len(meant.requests) == 1


@pytest.mark.parametrize("name", ENDPOINT_VARIABLES)
def test_each_endpoint_variable_works_alone_over_http(list_bucket, meant, name):
    list_bucket({name: meant.url}, **KEYS)
    assert len(meant.requests) == 1


def test_ambient_keys_keep_their_session_token(list_bucket, meant):
    list_bucket(AMBIENT_KEYS | {"AWS_SESSION_TOKEN": "theirs"}, endpoint=meant.url)
    [(_, headers)] = meant.requests
    assert ("Credential=ambient/" in headers["Authorization"], headers["X-Amz-Security-Token"]) == (True, "theirs")
