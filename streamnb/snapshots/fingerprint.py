"""Digests of the settings that decide what a model counts, so that snapshots from other settings can be told apart."""

import hashlib
import json

from streamnb.model.compatibility import counting_settings
from streamnb.settings.load import Settings


def sources_fingerprint(settings: Settings) -> str:
    """Names what is counted from where. Model.restore knows which [model] settings matter, so they are left to it."""
    fields = {name: [spec.kind, spec.model_dump(exclude_defaults=True)] for name, spec in settings.fields.items()}
    topics = sorted(settings.kafka.labelled) if settings.kafka else []
    return _digest([fields, settings.event.model_dump(exclude_defaults=True), topics])[:16]


def fingerprint(settings: Settings) -> str:
    """Replicas with the same fingerprint reach the same counts, and so can stand in for each other."""
    return _digest([sources_fingerprint(settings), counting_settings(settings.model)])[:8]


def _digest(parts: list[object]) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
