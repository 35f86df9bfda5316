"""Confluent's framing, and the schema registry that says how to read what is inside it.

A frame is a zero byte and a four-byte schema id, or a one and a sixteen-byte GUID. It comes before the payload, or
alone in a header.
"""

import base64
import http.client
import io
import ssl
import time
import urllib.request
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote

import orjson

from streamnb.errors import BadEvent, Cause, StreamNBError
from streamnb.settings.events import RegistrySettings

FRAME_SIZES = {b"\x00": 5, b"\x01": 17}
NOT_FOUND = {40401, 40402, 40403}  # the registry's codes for a subject, a version and a schema
DOUBT_SECONDS = 60  # a registry's replica may hear of a schema late, so "not found" is asked again
MAX_REFUSALS = 10_000

Reader = Callable[[bytes], object]


class RegistryUnavailable(StreamNBError):
    """No fault of the event: the same records should be tried again later."""


def is_framed(data: bytes) -> bool:
    return len(data) >= FRAME_SIZES.get(data[:1], len(data) + 1)


class Registry:
    """Fetches each schema once, since an id never changes its meaning."""

    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._readers: dict[bytes, Reader] = {}
        self._refusals: dict[bytes, tuple[float, BadEvent]] = {}

    def read(self, framed: bytes) -> object:
        """What a frame and its payload hold, as JSON would give it."""
        size = FRAME_SIZES[framed[:1]]
        reader = self._reader(framed[:size])
        try:
            return reader(framed[size:])
        except Exception as error:  # fastavro has no error of its own: damage raises whatever it runs into
            problem = f"The record does not fit its schema, {_name(framed[:size])} ({type(error).__name__})."
            raise BadEvent(Cause.MALFORMED, problem, "Check that [registry] url is the producer's registry.") from None

    def _reader(self, frame: bytes) -> Reader:
        if reader := self._readers.get(frame):
            return reader
        expiry, refusal = self._refusals.get(frame, (0.0, None))
        if refusal and time.monotonic() < expiry:
            raise BadEvent(refusal.cause, refusal.problem, refusal.remedy)
        try:
            reader = self._readers[frame] = self._fetch_reader(frame)
        except BadEvent as refusal:
            if len(self._refusals) >= MAX_REFUSALS:
                self._refusals.clear()
            self._refusals[frame] = time.monotonic() + DOUBT_SECONDS, refusal
            raise
        return reader

    def _fetch_reader(self, frame: bytes) -> Reader:
        if not self._settings.url:
            problem = f"The record is not JSON, but starts like Confluent's framing with schema {_name(frame)}."
            raise BadEvent(Cause.MALFORMED, problem, "To read Avro, set [registry] url.")
        schema = self._get(f"schemas/{'guids' if frame[0] else 'ids'}/{_name(frame)}")
        match schema.get("schemaType", "AVRO"):  # the registry leaves its default out
            case "JSON":
                return orjson.loads
            case "AVRO":
                return self._avro_reader(schema, _name(frame))
            case other:
                raise BadEvent(Cause.MALFORMED, f"Schema {_name(frame)} is {other}.", "Send JSON or Avro.")

    def _avro_reader(self, schema: dict[str, Any], name: str) -> Reader:
        import fastavro

        sources = self._with_references(schema, set())
        try:
            named: dict[str, Any] = {}
            *_, parsed = [fastavro.parse_schema(orjson.loads(source), named) for source in sources]
        except (ValueError, KeyError, TypeError, fastavro.schema.SchemaParseException) as error:
            problem = f"Schema {name} is not valid Avro: {error}."
            raise BadEvent(Cause.MALFORMED, problem, "Register a valid schema, and send the event again.") from None

        def read(payload: bytes) -> object:
            stream = io.BytesIO(payload)
            record = fastavro.schemaless_reader(stream, parsed, None)
            if stream.read(1):
                raise ValueError("bytes are left over")
            return orjson.loads(orjson.dumps(record, default=_as_json))

        return read

    def _with_references(self, schema: dict[str, Any], seen: set[str]) -> list[str]:
        """The schema's text, after that of every schema it names."""
        sources = []
        for reference in schema.get("references") or ():
            # A deleted version still describes the records that were written with it.
            path = f"subjects/{quote(reference['subject'], safe='')}/versions/{reference['version']}?deleted=true"
            if path not in seen:
                seen.add(path)
                sources += self._with_references(self._get(path), seen)
        return [*sources, schema["schema"]]

    def _get(self, path: str) -> dict[str, Any]:
        status, answer = self._request(path)
        if status == 200 and isinstance(answer.get("schema"), str):
            return answer
        if status == 404 and answer.get("error_code") in NOT_FOUND:
            remedy = "Check that [registry] url is the producer's registry."
            raise BadEvent(Cause.MALFORMED, f"The schema registry has nothing at /{path}.", remedy)
        remedy = "Check [registry] username and password." if status in (401, 403) else "Check [registry] url."
        problem = f"The schema registry at {self._settings.url} answered /{path} with status {status} and no schema."
        raise RegistryUnavailable(problem, remedy)

    def _request(self, path: str) -> tuple[int, dict[str, Any]]:
        settings = self._settings
        request = urllib.request.Request(f"{settings.url}/{path}")
        request.add_header("Accept", "application/vnd.schemaregistry.v1+json, application/json")
        if settings.password:
            credentials = base64.b64encode(f"{settings.username}:{settings.password.get_secret_value()}".encode())
            request.add_unredirected_header("Authorization", f"Basic {credentials.decode()}")
        try:
            context = ssl.create_default_context(cafile=settings.ca_file) if request.type == "https" else None
            try:
                response = urllib.request.urlopen(request, timeout=settings.timeout.total_seconds(), context=context)
            except HTTPError as error:
                response = error
            with response:
                answer = orjson.loads(response.read())
        except orjson.JSONDecodeError:
            answer = None
        except (OSError, http.client.HTTPException) as error:
            problem = f"Cannot reach the schema registry at {settings.url}: {getattr(error, 'reason', error)}."
            raise RegistryUnavailable(problem, "Check [registry] url, and that the registry is running.") from None
        return response.status, answer if isinstance(answer, dict) else {}


def _name(frame: bytes) -> str:
    return str(uuid.UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:]))


def _as_json(value: object) -> object:
    """The Avro values that orjson has no form for."""
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    raise TypeError
