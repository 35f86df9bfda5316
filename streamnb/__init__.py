"""A Kafka worker that learns while it serves."""

from typing import TYPE_CHECKING, Any

from streamnb.errors import BadEvent, SettingsError, StreamNBError

if TYPE_CHECKING:
    from streamnb.classifier import BadEvents, Classifier, Prediction, Predictions

__all__ = ["BadEvent", "BadEvents", "Classifier", "Prediction", "Predictions", "SettingsError", "StreamNBError"]


def __getattr__(name: str) -> Any:
    """The classifier brings in numba, which `streamnb --help` should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'streamnb' has no attribute {name!r}")
    from streamnb import classifier

    return getattr(classifier, name)
