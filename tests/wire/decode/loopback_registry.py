"""As much of a schema registry's REST API as Confluent's serializers and streamnb use, on loopback."""

import io
import json
import uuid
from urllib.parse import parse_qsl, unquote, urlsplit

import fastavro

from tests.loopback import JsonHandler, LoopbackServer

NOT_FOUND = 404, {"error_code": 40403, "message": "Schema not found"}


def record(name, **fields):
    return json.dumps({"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]})


def frame(schema_id):
    return b"\0" + schema_id.to_bytes(4)


def framed(schema_id, schema, value):
    fastavro.schemaless_writer(payload := io.BytesIO(), json.loads(schema), value)
    return frame(schema_id) + payload.getvalue()


class LoopbackRegistry(LoopbackServer):
    def __init__(self):
        super().__init__(Handler)
        self.schemas = []
        self.requests = []
        self.outage = None  # the status and body of every answer
        self.interfere = lambda path: None  # or the status and body of that one answer
        self.knows_guids = True
        self.authorization = None

    def register(self, subject, body):
        """Each context counts its own ids."""
        number = sum(context_of(schema["subject"]) == context_of(subject) for schema in self.schemas) + 1
        guid = str(uuid.UUID(int=len(self.schemas) + 1))
        version = sum(schema["subject"] == subject for schema in self.schemas) + 1
        if body.get("schemaType") == "AVRO":
            del body["schemaType"]
        self.schemas.append({**body, "id": number, "guid": guid, "subject": subject, "version": version})
        return self.schemas[-1]

    def find(self, **wanted):
        found = [each for each in self.schemas if all(str(each[key]) == value for key, value in wanted.items())]
        return (200, found[0]) if found else NOT_FOUND

    def find_id(self, number, subject):
        """As Confluent's does: under the subject, then under it in each other context, then in the default context."""
        contexts = sorted({context_of(each["subject"]) for each in self.schemas})
        subjects = [context + subject for context in contexts if subject]
        subjects += [each["subject"] for each in self.schemas if not context_of(each["subject"])]
        answers = (self.find(id=number, subject=each) for each in subjects)
        return next((answer for answer in answers if answer[0] == 200), NOT_FOUND)


def context_of(subject):
    return subject[: subject.index(":", 1) + 1] if subject.startswith(":.") else ""


class Handler(JsonHandler):
    content_type = "application/vnd.schemaregistry.v1+json"

    def do_POST(self):
        self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def do_GET(self):
        self.server.requests.append(self.path)
        self.answer(None)

    def answer(self, body):
        registry, query = self.server, dict(parse_qsl(urlsplit(self.path).query))
        match body, [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]:
            case _ if registry.outage:
                status, answer = registry.outage
            case _ if interference := registry.interfere(self.path):
                status, answer = interference
            case _ if self.headers["Authorization"] != registry.authorization:
                status, answer = 401, {"error_code": 401, "message": "Unauthorized"}
            case dict(), ["subjects", subject, "versions"]:
                status, answer = 200, registry.register(subject, body)
            case dict(), ["subjects", subject]:
                status, answer = registry.find(subject=subject, schema=body["schema"])
            case None, ["subjects", subject, "versions", version]:
                status, answer = registry.find(subject=subject, version=version)
            case None, ["schemas", "ids", number] if number.isdigit() and int(number) < 2**31:  # a Java int
                status, answer = registry.find_id(number, query.get("subject", ""))
            case None, ["schemas", "guids", guid] if registry.knows_guids:
                status, answer = registry.find(guid=guid)
            case _:
                status, answer = 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        is_protobuf = isinstance(answer, dict) and answer.get("schemaType") == "PROTOBUF"
        if is_protobuf and body is None and query.get("format") != "serialized":
            answer = answer | {"schema": 'syntax = "proto3"; // and the rest of its text'}
        self.reply(status, answer)


def serving():
    return LoopbackRegistry().running()
