"""An OAuth issuer on loopback. It grants signed tokens for client credentials, and publishes its key."""

import base64
import json
import time
from urllib.parse import parse_qsl, unquote_plus

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.loopback import JsonHandler, LoopbackServer

CLIENT, SECRET, AUDIENCE = "spam-filter", "correct horse:+/%", "kafka"


def encoded(part):
    data = json.dumps(part).encode() if isinstance(part, dict) else part
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class LoopbackIssuer(LoopbackServer):
    """A token's audience is the scope that was asked for."""

    def __init__(self):
        super().__init__(Handler)
        self.key = rsa.generate_private_key(65537, 2048)
        self.lifetime = 3600
        self.granted = []
        self.outage = None  # the status and body of every answer to a client

    def client_settings(self):
        names = {"token_endpoint_url": f"{self.url}/token", "client_id": CLIENT, "client_secret": SECRET}
        settings = {f"sasl_oauthbearer_{name}": value for name, value in (names | {"scope": AUDIENCE}).items()}
        return {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "OAUTHBEARER"} | settings

    def grant(self, audience):
        now = int(time.time())
        claims = {"iss": self.url, "sub": CLIENT, "aud": audience, "iat": now, "exp": now + self.lifetime + 1}
        signed = f"{encoded({'alg': 'RS256', 'kid': 'only'})}.{encoded(claims)}"
        self.granted.append(f"{signed}.{encoded(self.key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}")
        return {"access_token": self.granted[-1], "token_type": "Bearer", "expires_in": self.lifetime}


class Handler(JsonHandler):
    def do_GET(self):
        modulus = self.server.key.public_key().public_numbers().n.to_bytes(256)
        self.reply(200, {"keys": [{"kty": "RSA", "kid": "only", "use": "sig", "n": encoded(modulus), "e": "AQAB"}]})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        if self.server.outage:
            self.reply(*self.server.outage)
        elif list(map(unquote_plus, login.split(":"))) != [CLIENT, SECRET]:
            self.reply(401, {"error": "invalid_client", "error_description": f"{login} is unknown"})
        elif form["grant_type"] != "client_credentials":
            self.reply(400, {"error": "unsupported_grant_type"})
        else:
            self.reply(200, self.server.grant(form.get("scope")))


def issuing():
    return LoopbackIssuer().running()
