"""Where an event's parts are found in a record, and what a prediction lists: [event], [output] and [registry]."""

import re
from datetime import timedelta
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, SecretStr, field_validator, model_validator

from streamnb.settings.model import Duration, Section
from streamnb.values import spell


class Place(NamedTuple):
    """Where a setting such as "@header.ce_id" or "user.id" points."""

    source: str  # "@header", "@key", "@value", or "" for the event itself
    path: str

    @classmethod
    def of(cls, text: str) -> Self:
        source, _, path = text.partition(".")
        return cls(source, path) if source in ("@header", "@key", "@value") else cls("", text)


def _place(text: str) -> str:
    if re.fullmatch(r"@(headers?|value)\.?|@headers\..*|@key\.", text):
        raise ValueError('should be a field, "@key", "@key.FIELD", "@header.NAME" or "@value.FIELD"')
    return text


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError('should be an address such as "http://localhost:8081"')
    if "@" in parts.netloc:
        raise ValueError("should hold no credentials; give them as username and password")
    return text.rstrip("/")


PlaceText = Annotated[str, Field(min_length=1), AfterValidator(_place)]
DateOrder = Literal["dmy", "mdy"]


class EventSettings(Section):
    root: Annotated[str, Field(min_length=1)] | None = None
    id: PlaceText = "id"
    tenant: PlaceText | None = None
    label: PlaceText = "label"
    previous_label: PlaceText = "previous_label"
    prediction: PlaceText = "prediction"  # where a labelled event holds the answer that it was given
    no_label: tuple[Annotated[str, BeforeValidator(spell)], ...] = ()
    time: PlaceText | None = None
    date_order: DateOrder | None = None  # for a time such as 01/02/2024
    updates: Literal["replace", "add"] = "replace"  # what a Debezium update does to the row's earlier state

    @model_validator(mode="before")
    @classmethod
    def _prediction_gives_way(cls, table: object) -> object:
        """A label may well be called "prediction", as when it is another model's."""
        if isinstance(table, dict) and "prediction" in map(
            table.get, ("id", "label", "previous_label", "time", "tenant")
        ):
            return {"prediction": "streamnb_prediction"} | table
        return table

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        if self.label == self.previous_label:
            raise ValueError("label and previous_label name one place, so each event would take itself back")
        if self.tenant in (self.label, self.previous_label):
            raise ValueError("tenant and label name one place, so each tenant would know a single class")
        if self.prediction in (self.id, self.label, self.previous_label, self.time, self.tenant):
            raise ValueError(f'prediction names "{self.prediction}", as another key does; give it a place of its own')
        return self


OutputNames = tuple[Annotated[str, Field(min_length=1)], ...]


class OutputSettings(Section):
    top: Annotated[int, Field(ge=0)] = 5  # 0 lists every class
    explain: Annotated[int, Field(ge=0, le=100)] = 0
    include: Literal["all"] | OutputNames = ()
    headers: OutputNames = ()  # copied as well as the trace headers

    @field_validator("include", mode="plain")
    @classmethod
    def _all_or_fields(cls, include: object) -> object:
        """One message, where pydantic would give one for each side of the union."""
        if include == "all":
            return include
        if not isinstance(include, list | tuple) or not all(isinstance(name, str) and name for name in include):
            raise ValueError('should be "all", or a list of fields such as ["text", "order.total"]')
        if any(Place.of(name).source for name in include):
            raise ValueError("should name only the event's own fields; the key is kept, and `headers` copies headers")
        return tuple(include)

    @property
    def included_names(self) -> tuple[str, ...]:
        """The fields that `include` names one by one."""
        return () if self.include == "all" else self.include


class RegistrySettings(Section):
    url: Annotated[str, AfterValidator(_url)] | None = None
    username: str | None = None
    password: SecretStr | None = None
    ca_file: FilePath | None = None
    timeout: Duration = timedelta(seconds=5)

    @model_validator(mode="after")
    def _credentials_are_whole(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password go together")
        return self
