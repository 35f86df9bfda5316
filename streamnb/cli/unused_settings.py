"""Names in the settings that a replay never met. A misspelt field or threshold would else be ignored in silence."""

from streamnb.features.paths import column
from streamnb.settings.load import Settings
from streamnb.values import fold, is_missing, quoted
from streamnb.wire.decode.values import Event


class UnusedSettings:
    def __init__(self, settings: Settings) -> None:
        # Each name, with the setting that it stands in.
        self._fields = dict.fromkeys(settings.output.included_names, "[output] include")
        self._fields |= dict.fromkeys(settings.fields, "[fields]")
        labels = dict.fromkeys(settings.kafka.routes if settings.kafka else (), "[kafka] routes")
        labels |= dict.fromkeys(settings.model.thresholds, "[model] thresholds")
        self._labels = {} if settings.model.labels else labels

    def see(self, events: list[Event]) -> None:
        self._fields = {
            name: where for name, where in self._fields.items() if all(map(is_missing, column(events, name) or ()))
        }

    def warnings(self, classes: list[str]) -> list[str]:
        known = set(map(fold, classes))
        fields = [
            f"No event had a value for {quoted(name)}. Check its name in {where}."
            for name, where in self._fields.items()
        ]
        return fields + [
            f"No event had the label {quoted(label)}. Check its name in {where}."
            for label, where in self._labels.items()
            if fold(label) not in known
        ]
