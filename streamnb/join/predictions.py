"""Reads the worker's predictions, and keeps of each only what a labelled event needs."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from streamnb.errors import Cause, Problem
from streamnb.join.decode import DecodedMessages, items, join_key
from streamnb.join.messages import PendingPrediction
from streamnb.records import Records
from streamnb.settings import kafka
from streamnb.settings.load import Settings
from streamnb.wire.decode.registry import Registry
from streamnb.wire.decode.values import keys, texts

UnitInterval = Annotated[float, Meta(ge=0, le=1)]
NonNegative = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]

FOREIGN = Problem(
    Cause.MALFORMED,
    "The record is not a prediction for an event of [kafka] unlabelled.",
    "Let only this group's workers write to the topic.",
)


class _WrittenSource(Struct, gc=False):
    topic: str
    partition: NonNegative
    offset: NonNegative


class _WrittenPrediction(Struct, gc=False):
    """A prediction as the worker writes it. Its other keys, `because` among them, are not read."""

    id: Any
    probabilities: dict[str, UnitInterval]
    source: _WrittenSource
    label: str | None = None
    confidence: UnitInterval | None = None
    labels: list[str] | None = None  # in place of those two
    tenant: str | None = None
    reason: str | None = None


class PredictionDecoder:
    def __init__(self, settings: Settings) -> None:
        self._unlabelled = kafka.required(settings.kafka).unlabelled
        self._registry = Registry(settings.registry, matching_keys=True) if settings.registry.url else None
        self._parse = msgspec.json.Decoder(_WrittenPrediction).decode

    def predictions(self, records: Records, now: int, max_bytes: int) -> DecodedMessages:
        """May raise RegistryUnavailable. `now` is in milliseconds, and `max_bytes` limits a record."""
        decoded, framed_keys = DecodedMessages(), self._framed_keys(records)
        for row, value in enumerate(items(records.values)):
            try:
                written = self._parse(value or b"")
            except (ValueError, RecursionError):
                decoded.problems[row] = FOREIGN
                continue
            id, source = written.id, written.source
            if source.topic not in self._unlabelled or (written.confidence is None and written.labels is None):
                decoded.problems[row] = FOREIGN
            elif id is not None:  # an event with no id has been passed over already
                id = framed_keys.get(id, id) if isinstance(id, str) else id
                prediction = PendingPrediction(now, (source.topic, source.partition, source.offset), _text(written))
                decoded.add(row, join_key(id, written.tenant), prediction, max_bytes)
        return decoded

    def _framed_keys(self, records: Records) -> dict[str, Any]:
        """What each key holds, by its text. The worker leaves some framed keys in hexadecimal that the join opens."""
        if self._registry is None:
            return {}
        return dict(zip(texts(records.keys), keys(records, self._registry), strict=True))


def _text(written: _WrittenPrediction) -> bytes:
    kept: dict[str, Any] = {"label": written.label, "confidence": written.confidence}
    kept = (kept if written.labels is None else {"labels": written.labels}) | {"probabilities": written.probabilities}
    if written.reason:
        kept["reason"] = written.reason
    return msgspec.json.encode(kept)
