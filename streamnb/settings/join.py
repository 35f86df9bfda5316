"""The [join] settings: where late labels come from, where labelled events go, and how long each waits."""

from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, model_validator

from streamnb.errors import SettingsError
from streamnb.model.limits import MAX_LABEL_LENGTH
from streamnb.model.spec import Duration, Section, Value
from streamnb.model.values import fold
from streamnb.settings import kafka
from streamnb.settings.kafka import Topic, Topics

if TYPE_CHECKING:
    from streamnb.settings.load import Settings


class JoinSettings(Section):
    feedback: Annotated[Topics, Field(min_length=1)]
    output: Topic
    keep: Duration = timedelta(days=120)
    default_label: Annotated[Value, Field(max_length=MAX_LABEL_LENGTH)] | None = None
    default_after: Duration | None = None
    partitions: Annotated[int, Field(ge=1, le=256)] = 6
    cache: Annotated[str, Field(min_length=1)] = "join-cache"

    @model_validator(mode="after")
    def _default_is_whole(self) -> Self:
        if (self.default_label is None) != (self.default_after is None):
            raise ValueError("default_label and default_after go together")
        if self.default_after and self.default_after >= self.keep:
            raise ValueError("default_after should be shorter than keep, so that a later report can correct it")
        return self


def required(settings: "Settings") -> JoinSettings:
    """The section, checked against the others. Only `streamnb join` is held to this."""
    if (join := settings.join) is None:
        raise SettingsError("The settings have no [join] section.", "Add one with feedback and output.")
    topics = kafka.required(settings.kafka)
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


def _check_default(settings: "Settings", label: str) -> None:
    if settings.model.labels and fold(label) not in map(fold, settings.model.labels):
        raise SettingsError(f'[join] default_label "{label}" is not declared.', "Add it to [model] labels.")
    if fold(label) in map(fold, settings.event.no_label):
        raise SettingsError(f'[join] default_label "{label}" is in [event] no_label.', "Choose a real label.")
    if isinstance(settings.model.half_life, float):
        raise SettingsError(
            "A half-life that counts events takes no corrections, so no report could undo [join] default_label.",
            'Give [model] half_life as a duration, such as "30d".',
        )
