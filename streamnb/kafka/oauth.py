"""Tokens for SASL OAUTHBEARER, by OAuth 2's client credentials grant (RFC 6749, section 4.4)."""

import base64
import http.client
import re
import ssl
import threading
import time
import urllib.request
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode, urlsplit

import msgspec
import structlog
from kafka.net.sasl.oauth import AbstractTokenProvider

from streamnb.errors import SettingsError
from streamnb.kafka.errors import IssuerRefusal, IssuerUnavailable

# These are librdkafka's names.
NEEDED = [f"sasl_oauthbearer_{name}" for name in ("token_endpoint_url", "client_id", "client_secret")]
SETTINGS = [*NEEDED, "sasl_oauthbearer_scope", "sasl_oauthbearer_extensions"]
EXTENSION = re.compile(r"[A-Za-z]+=[ -~]+")  # RFC 7628, section 3.1
ERROR_CODES = ("invalid_request", "invalid_client", "unauthorized_client", "unsupported_grant_type", "invalid_scope")

TIMEOUT = 3.0  # seconds. The client's I/O thread waits, and must not miss a session's heartbeats
RETRY_SECONDS = 10.0  # between attempts to renew a token that is still good

log = structlog.get_logger()


@dataclass(frozen=True, slots=True)
class Credentials:
    url: str
    client_id: str
    secret: str = field(repr=False)
    scope: str
    extensions: tuple[str, ...]  # each is name=value

    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        url, client_id, secret, scope, listed = (options.get(name, "") for name in SETTINGS)
        if not re.fullmatch(r"https?://[\w.:\[\]-]+([/?][!-~]*)?", url, re.ASCII):
            remedy = 'Write it as "https://login.example.com/oauth2/token", with no credentials in it.'
            raise SettingsError("kafka.client.sasl_oauthbearer_token_endpoint_url is not a web address.", remedy)
        extensions = tuple(filter(None, map(str.strip, listed.split(","))))
        if not all(map(EXTENSION.fullmatch, extensions)):
            remedy = 'Write it as "logicalCluster=lkc-1,identityPoolId=pool-1".'
            raise SettingsError("kafka.client.sasl_oauthbearer_extensions is not a list of name=value.", remedy)
        return cls(url, client_id, secret, scope, extensions)


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60.0  # seconds. An issuer need not say


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Renews its token once half of its life has passed, which leaves the other half to outlast an issuer's outage."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials, self._lock = credentials, threading.Lock()
        self._token, self._renew_at, self._expires_at = "", 0.0, 0.0

    def token(self) -> str:
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    grant = _request(self._credentials)
                except IssuerUnavailable as error:
                    if time.time() + TIMEOUT >= self._expires_at:
                        raise
                    log.warning("The OAuth token could not be renewed, and is still good", problem=error.args[0])
                    self._renew_at = min(now + RETRY_SECONDS, self._expires_at - TIMEOUT)
                else:
                    self._token = grant.access_token
                    self._renew_at, self._expires_at = now + grant.expires_in / 2, now + grant.expires_in
            return self._token

    def extensions(self) -> dict[str, str]:
        return dict(extension.split("=", 1) for extension in self._credentials.extensions)


@cache
def token_provider(credentials: Credentials) -> TokenProvider:
    """All of a process's clients share one token."""
    return TokenProvider(credentials)


def _request(credentials: Credentials) -> _Grant:
    """No message repeats the issuer's own words, which may quote the request."""
    issuer = f"The OAuth issuer at {urlsplit(credentials.url).netloc}"
    answer = _post(credentials)
    if isinstance(answer, ssl.SSLCertVerificationError):
        problem = f"{issuer} has a certificate that is not trusted: {answer.verify_message}"
        raise IssuerRefusal(problem, "Set SSL_CERT_FILE to a file that holds the authority that signed it.")
    if isinstance(answer, Exception):
        raise IssuerUnavailable(f"{issuer} cannot be reached: {answer}.")
    status, body = answer
    if status in (408, 429) or status >= 500:
        raise IssuerUnavailable(f"{issuer} answered with status {status}.")
    if status in (400, 401, 403):
        code = next((code for code in ERROR_CODES if code.encode() in body), f"status {status}")
        remedy = "Check sasl_oauthbearer_client_id, _client_secret and _scope in [kafka.client]."
        raise IssuerRefusal(f"{issuer} refused the client ({code}).", remedy)
    try:
        return msgspec.json.decode(body, type=_Grant, strict=False)  # some write the lifetime as text
    except msgspec.DecodeError:
        remedy = "Check sasl_oauthbearer_token_endpoint_url in [kafka.client]."
        raise IssuerRefusal(f"{issuer} answered with status {status} and no token.", remedy) from None


def _post(credentials: Credentials) -> tuple[int, bytes] | Exception:
    """The status and body, or what went wrong.

    That is returned and not raised, so that it is not chained to the client's error and taken for a broker's doing.
    """
    form = {"grant_type": "client_credentials"} | ({"scope": credentials.scope} if credentials.scope else {})
    request = urllib.request.Request(credentials.url, urlencode(form).encode(), {"Accept": "application/json"})
    login = f"{quote_plus(credentials.client_id)}:{quote_plus(credentials.secret)}"
    request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    try:
        try:
            response = urllib.request.urlopen(request, timeout=TIMEOUT)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read()
    except (OSError, http.client.HTTPException) as error:
        return reason if isinstance(reason := getattr(error, "reason", None), Exception) else error
