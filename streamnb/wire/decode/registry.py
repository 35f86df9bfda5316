"""Confluent's framing, and the schema registry that says how to read what is inside it.

A frame is a zero byte and a four-byte schema id, or a one and a sixteen-byte GUID. It comes before the payload, or
alone in a header.
"""

import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from streamnb.errors import BadEvent, Cause, Problem, SettingsError
from streamnb.settings.events import RegistrySettings
from streamnb.wire.decode.json_text import parse_json
from streamnb.wire.decode.registry_client import MAX_SCHEMA_ID, RegistryClient, SchemaNotFound
from streamnb.wire.decode.registry_client import RegistryUnavailable as RegistryUnavailable

FRAME_SIZES = {b"\x00": 5, b"\x01": 17}
CONCURRENT_LOOKUPS = 4
RETRY_SECONDS = 0.25
DESCRIPTOR = "serialized"  # the format in which a registry gives a Protobuf schema compiled
CHECK_URL = "Check that [registry] url is the producer's registry."

PayloadReader = Callable[[bytes], object]


def is_framed(data: bytes) -> bool:
    return len(data) >= FRAME_SIZES.get(data[:1], len(data) + 1)


class Registry:
    """Fetches each schema once for each subject, since an id never changes its meaning there.

    Each of a registry's contexts counts its ids from 1, and the subject tells the registry which context is meant.

    "Not found" can change, so it holds only for the records at hand. If it were kept, a replica would skip later
    records that the others learn.

    With `matching_keys`, equal keys read alike whatever their records' values are, as a join needs.
    """

    def __init__(self, settings: RegistrySettings, *, matching_keys: bool = False) -> None:
        self.matching_keys = matching_keys
        self._settings, self._client = settings, RegistryClient(settings)
        # By subject and frame. A Problem stands for a schema that cannot be used.
        self._readers: dict[str, dict[bytes, PayloadReader | Problem]] = {}

    def read(self, framed: bytes) -> object:
        """What a frame and its payload hold, as JSON would give it."""
        [value] = self.read_all([framed])
        if isinstance(value, Problem):
            raise BadEvent(*value)
        return value

    def read_all(self, framed: list[bytes], subject: str = "") -> list[object]:
        """What each holds, or its Problem."""
        frames = [each[: FRAME_SIZES[each[:1]]] for each in framed]
        readers = self._readers.setdefault(subject, {})
        missing = self._look_up([frame for frame in dict.fromkeys(frames) if frame not in readers], subject)
        return [
            _read(missing.get(frame) or readers[frame], frame, each[len(frame) :])
            for frame, each in zip(frames, framed, strict=True)
        ]

    def _look_up(self, frames: list[bytes], subject: str) -> dict[bytes, Problem]:
        """Fetch these frames' schemas, and return a problem for each frame that has none."""
        missing = {frame: problem for frame in frames if (problem := self._why_not_ask(frame))}
        not_found: dict[bytes, Problem] = {}

        def look_up(frame: bytes) -> None:
            deadline = time.monotonic() + self._settings.timeout.total_seconds()
            while frame not in self._readers[subject] and frame not in not_found:
                try:
                    self._readers[subject][frame] = self._fetch(frame, subject)
                except SchemaNotFound as path:
                    problem = f"The schema registry has nothing at /{path}."
                    not_found[frame] = Problem(Cause.MALFORMED, problem, CHECK_URL)
                except RegistryUnavailable:
                    # Giving up forgets what was not found, so under a rate limit each attempt would get no further.
                    if not not_found or time.monotonic() > deadline:
                        raise
                    time.sleep(RETRY_SECONDS)

        if len(missing) < len(frames):
            with ThreadPoolExecutor(CONCURRENT_LOOKUPS, "registry") as pool:
                list(pool.map(look_up, [frame for frame in frames if frame not in missing]))
        return missing | not_found

    def _why_not_ask(self, frame: bytes) -> Problem | None:
        if not frame[0] and int.from_bytes(frame) > MAX_SCHEMA_ID:
            problem = f"The record is not JSON. It starts like Confluent's framing, but {_name(frame)} is no schema id."
            return Problem(Cause.MALFORMED, problem, "Send JSON, or Avro or Protobuf in Confluent's framing.")
        if not self._settings.url:
            problem = f"The record is not JSON, but starts like Confluent's framing with schema {_name(frame)}."
            return Problem(Cause.MALFORMED, problem, "To read Avro or Protobuf, set [registry] url.")
        return None

    def _fetch(self, frame: bytes, subject: str) -> PayloadReader | Problem:
        path = f"schemas/{'guids' if frame[0] else 'ids'}/{_name(frame)}"
        subject = "" if frame[0] else subject  # a GUID is the same in every context
        schema = self._client.schema(path, subject=subject)
        kind = schema.get("schemaType", "AVRO")  # the registry leaves its default out
        try:
            match kind:
                case "JSON":
                    return parse_json
                case "AVRO":
                    return self._avro_reader(schema)
                case "PROTOBUF":
                    return self._protobuf_reader(self._client.schema(path, subject=subject, format=DESCRIPTOR))
                case _:
                    return Problem(Cause.MALFORMED, f"Schema {_name(frame)} is {kind}.", "Send JSON, Avro or Protobuf.")
        except ValueError as error:
            problem = f"Schema {_name(frame)} is not valid {kind.title()}: {error}."
            return Problem(Cause.MALFORMED, problem, "Register a valid schema, and send the event again.")

    def _avro_reader(self, schema: dict[str, Any]) -> PayloadReader:
        from streamnb.wire.decode import avro

        return avro.reader([*(text for _, text in self._client.references(schema, set())), schema["schema"]])

    def _protobuf_reader(self, schema: dict[str, Any]) -> PayloadReader:
        """Without the extra the command ends, since dead letters would lose labels that another replica learns."""
        try:
            from streamnb.wire.decode import protobuf
        except ImportError:
            problem = "The records are Protobuf, and the package that reads it is not installed."
            raise SettingsError(problem, "In streamnb's folder, run: pip install '.[protobuf]'") from None
        return protobuf.reader(schema["schema"], dict(self._client.references(schema, set(), DESCRIPTOR)))


def _read(reader: PayloadReader | Problem, frame: bytes, payload: bytes) -> object:
    if isinstance(reader, Problem):
        return reader
    try:
        return reader(payload)
    except BadEvent as error:
        return Problem.of(error)
    except ValueError as error:
        return Problem(Cause.MALFORMED, f"The record does not fit its schema, {_name(frame)}: {error}.", CHECK_URL)


def _name(frame: bytes) -> str:
    return str(uuid.UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame[1:]))
