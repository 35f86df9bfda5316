"""Checks the [join] section against the others."""

from streamnb.errors import SettingsError
from streamnb.settings import kafka
from streamnb.settings.events import EventSettings, Place
from streamnb.settings.join import JoinSettings, required
from streamnb.settings.load import Settings
from streamnb.values import fold


def join_settings(settings: Settings) -> JoinSettings:
    """The section, checked against the others. The worker is not held to this."""
    join, topics = required(settings.join), kafka.required(settings.kafka)
    if not topics.unlabelled:
        raise SettingsError("The join has no events to label.", "Name their topics in [kafka] unlabelled.")
    roles = {
        "[kafka] unlabelled": topics.unlabelled,
        "[kafka] predictions, routes, abstentions or dead_letters": topics.outputs,
        "[join] feedback": join.feedback,
        "[join] output": (join.output,),
    }
    seen: dict[str, str] = {}
    for role, names in roles.items():
        for name in names:
            if seen.setdefault(name, role) != role:
                raise SettingsError(f'"{name}" is in both {seen[name]} and {role}.', "Give each a topic of its own.")
    if topics.labelled and join.output not in topics.labelled:
        raise SettingsError(f'No worker would learn from [join] output "{join.output}".', "Add it to [kafka] labelled.")
    if join.default_label:
        _check_default(settings, join.default_label)
    _check_prediction_place(settings.event)
    return join


def _check_prediction_place(event: EventSettings) -> None:
    """Writing the prediction must not displace anything else that the worker reads."""

    def steps(text: str) -> list[str]:
        source, path = Place.of(text)
        if source == "@header":
            return [text]
        start = [source] if source else ["@value", *(event.root or "").split(".")]
        return list(filter(None, [*start, *path.split(".")]))

    prediction = steps(event.prediction)
    others = {name: getattr(event, name) for name in ("id", "label", "previous_label", "time", "tenant")}
    overlapping = [name for name, text in others.items() if text and _overlap(prediction, steps(text))]
    if event.root and steps("")[: len(prediction)] == prediction:
        overlapping.append("root")
    if overlapping:
        raise SettingsError(
            f'[event] prediction is "{event.prediction}", which overlaps [event] {overlapping[0]}.',
            "The join writes the prediction there, so give it a place of its own.",
        )


def _overlap(one: list[str], other: list[str]) -> bool:
    return one[: len(other)] == other[: len(one)]


def _check_default(settings: Settings, label: str) -> None:
    if settings.model.multilabel:  # the join checks each tag as it would an event's
        return
    label = settings.model.new_names.get(fold(label), label)
    if settings.model.labels and fold(label) not in map(fold, settings.model.labels):
        raise SettingsError(f'[join] default_label "{label}" is not declared.', "Add it to [model] labels.")
    if fold(label) in map(fold, settings.event.no_label):
        raise SettingsError(f'[join] default_label "{label}" is in [event] no_label.', "Choose a real label.")
