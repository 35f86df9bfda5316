"""Names in the settings that a replay never met. A misspelt field or threshold would else be ignored in silence."""

from streamnb.features.paths import column
from streamnb.settings.load import Settings
from streamnb.values import fold, is_missing, quoted
from streamnb.wire.decode.values import Event


class UnusedSettings:
    def __init__(self, settings: Settings) -> None:
        self._fields = list(settings.fields)
        self._thresholds = [] if settings.model.labels else list(settings.model.thresholds)

    def see(self, events: list[Event]) -> None:
        self._fields = [name for name in self._fields if all(map(is_missing, column(events, name) or ()))]

    def warnings(self, classes: list[str]) -> list[str]:
        known = set(map(fold, classes))
        fields = [f"No event had a value for {quoted(name)}. Check its name in [fields]." for name in self._fields]
        return fields + [
            f"No event had the label {quoted(label)}. Check its name in [model] thresholds."
            for label in self._thresholds
            if fold(label) not in known
        ]
