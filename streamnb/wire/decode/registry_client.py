"""Asks a schema registry for schemas, and tells its "no such schema" from a failure to answer."""

import base64
import http.client
import re
import ssl
import urllib.request
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode

import orjson

from streamnb.errors import StreamNBError
from streamnb.settings.events import RegistrySettings

MAX_SCHEMA_ID = 2**31 - 1
NOT_FOUND = (40401, 40402, 40403)  # the registry's codes for a subject, a version and a schema
CONTEXT = re.compile(r":\.[^:]*:")  # how the subjects of a context start, as in ":.staging:orders-value"
REJECTED = (400, 404, 405, 422)  # statuses that may be about one request, or about every request to this address


class RegistryUnavailable(StreamNBError):
    """No fault of the event: the same records should be tried again later."""


class SchemaNotFound(Exception):
    """Holds the path at which a working registry has nothing."""


class RegistryClient:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._tls: ssl.SSLContext | None = None  # kept, since loading certificates takes longer than a request

    def schema(self, path: str, **query: str) -> dict[str, Any]:
        if given := {name: value for name, value in query.items() if value}:
            path += "?" + urlencode(given)
        status, answer = self._request(path)
        absent = _says_not_found(status, answer)
        if not absent and status in REJECTED and self._is_working():
            status, answer = self._request(path)  # the first answer may have been the last of an outage
            absent = status in REJECTED
        if absent:
            raise SchemaNotFound(path)
        if _is_schema(status, answer):
            return dict(answer)
        remedy = "Check [registry] username and password." if status in (401, 403) else "Check [registry] url."
        problem = f"The schema registry at {self._settings.url} answered /{path} with status {status} and no schema."
        raise RegistryUnavailable(problem, remedy)

    def references(self, schema: dict[str, Any], seen: set[str], format: str = "") -> list[tuple[str, str]]:
        """The name and text of every schema that this one needs, each after those that it needs itself."""
        found, context = [], CONTEXT.match(schema.get("subject") or "")
        for reference in schema.get("references") or ():
            subject = reference["subject"]
            if context and not CONTEXT.match(subject):
                subject = context[0] + subject
            path = f"subjects/{quote(subject, safe='')}/versions/{reference['version']}"
            if (key := f"{path} as {reference['name']}") not in seen:
                seen.add(key)
                # A deleted version still describes the records that were written with it.
                named = self.schema(path, deleted="true", format=format)
                found += [*self.references(named, seen, format), (reference["name"], named["schema"])]
        return found

    def _is_working(self) -> bool:
        """Whether a registry is at the address. A gateway may replace its errors, so there is a second sign."""
        status, answer = self._request(f"schemas/ids/{MAX_SCHEMA_ID}")
        if _says_not_found(status, answer) or _is_schema(status, answer):
            return True
        status, answer = self._request("schemas/types")
        return status == 200 and isinstance(answer, list) and "AVRO" in answer

    def _request(self, path: str) -> tuple[int, Any]:
        settings = self._settings
        request = urllib.request.Request(f"{settings.url}/{path}")
        request.add_header("Accept", "application/vnd.schemaregistry.v1+json, application/json")
        if settings.password:
            credentials = base64.b64encode(f"{settings.username}:{settings.password.get_secret_value()}".encode())
            request.add_unredirected_header("Authorization", f"Basic {credentials.decode()}")
        try:
            tls = self._tls
            if not tls and request.type == "https":
                tls = self._tls = ssl.create_default_context(cafile=settings.ca_file)
            try:
                response = urllib.request.urlopen(request, timeout=settings.timeout.total_seconds(), context=tls)
            except HTTPError as error:
                response = error
            with response:
                return response.status, orjson.loads(response.read())
        except orjson.JSONDecodeError:
            return response.status, None
        except (OSError, http.client.HTTPException) as error:
            self._tls = None  # so that a renewed ca_file is read
            problem = f"Cannot reach the schema registry at {settings.url}: {getattr(error, 'reason', error)}."
            raise RegistryUnavailable(problem, "Check [registry] url, and that the registry is running.") from None


def _is_schema(status: int, answer: object) -> bool:
    return status == 200 and isinstance(answer, dict) and isinstance(answer.get("schema"), str)


def _says_not_found(status: int, answer: object) -> bool:
    return status == 404 and isinstance(answer, dict) and answer.get("error_code") in NOT_FOUND
