"""Checks the [join] section against the others."""

from streamnb.errors import SettingsError
from streamnb.settings import kafka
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
        "[kafka] predictions or dead_letters": topics.outputs,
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
    return join


def _check_default(settings: Settings, label: str) -> None:
    if settings.model.labels and fold(label) not in map(fold, settings.model.labels):
        raise SettingsError(f'[join] default_label "{label}" is not declared.', "Add it to [model] labels.")
    if fold(label) in map(fold, settings.event.no_label):
        raise SettingsError(f'[join] default_label "{label}" is in [event] no_label.', "Choose a real label.")
