"""The [join] settings: where late labels come from, where labelled events go, and how long each waits."""

import json
from datetime import timedelta
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from streamnb.errors import SettingsError
from streamnb.limits import MAX_LABEL_LENGTH
from streamnb.settings.kafka import TopicName, TopicNames
from streamnb.settings.model import Duration, Section, Value


def _tags_as_text(label: object) -> object:
    return json.dumps(label) if isinstance(label, list) else label


class JoinSettings(Section):
    feedback: Annotated[TopicNames, Field(min_length=1)]
    output: TopicName
    keep: Duration = timedelta(days=120)
    default_label: Annotated[Value, Field(max_length=MAX_LABEL_LENGTH), BeforeValidator(_tags_as_text)] | None = None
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


def required(join: JoinSettings | None) -> JoinSettings:
    if join is None:
        raise SettingsError("The settings have no [join] section.", "Add one with feedback and output.")
    return join
