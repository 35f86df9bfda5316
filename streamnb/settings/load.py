"""Reads streamnb.toml, lays the environment over it, and says what is wrong without ever repeating a value."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails

from streamnb.errors import SettingsError
from streamnb.settings.events import EventSettings, OutputSettings, Place, RegistrySettings
from streamnb.settings.join import JoinSettings
from streamnb.settings.kafka import KafkaSettings
from streamnb.settings.model import Fields, FieldSpec, ModelSpec, Section, Text
from streamnb.settings.monitoring import MonitoringSettings
from streamnb.settings.snapshots import SnapshotSettings
from streamnb.values import fold

DEFAULT_PATH = Path("streamnb.toml")
PREFIX = "STREAMNB_"
KINDS = {spec.model_fields["kind"].default: spec for spec in get_args(FieldSpec)}

Table = dict[str, Any]
Shape = TypeVar("Shape", bound=BaseModel)


class Settings(Section):
    fields: Fields
    model: ModelSpec = ModelSpec()
    event: EventSettings = EventSettings()
    output: OutputSettings = OutputSettings()
    registry: RegistrySettings = RegistrySettings()
    kafka: KafkaSettings | None = None
    snapshots: SnapshotSettings = SnapshotSettings()
    join: JoinSettings | None = None
    monitoring: MonitoringSettings = MonitoringSettings()

    @field_validator("fields", mode="before")
    @classmethod
    def _dots_need_no_quotes(cls, fields: object) -> object:
        return dict(_flatten(fields)) if isinstance(fields, dict) else fields

    @model_validator(mode="after")
    def _label_is_not_evidence(self) -> Self:
        if self.event.label in self.fields:
            raise ValueError(f'[fields] names "{self.event.label}", which is the label and would give the answer away')
        return self

    @model_validator(mode="after")
    def _prediction_is_not_evidence(self) -> Self:
        source, path = Place.of(self.event.prediction)
        for name in self.fields if not source or (source == "@value" and not self.event.root) else ():
            if f"{name}.".startswith(f"{path}."):
                raise ValueError(
                    f'[fields] names "{name}", where a labelled event holds the answer that it was given. '
                    "If that field is something else, set [event] prediction to another place"
                )
        return self

    @model_validator(mode="after")
    def _routes_have_one_class_each(self) -> Self:
        for label in self.kafka.routes if self.kafka else ():
            if self.model.multilabel:
                raise ValueError(
                    "[kafka] routes cannot be used with multilabel: an answer with two tags has no one topic"
                )
            if new_name := self.model.new_names.get(fold(label)):
                raise ValueError(f'[kafka] routes names "{label}", which [model] aliases turns into "{new_name}"')
        return self

    @model_validator(mode="after")
    def _routed_classes_are_declared(self) -> Self:
        declared = set(map(fold, self.model.labels or ()))
        for label in self.kafka.routes if self.kafka and declared else ():
            if fold(label) not in declared:
                raise ValueError(f'[kafka] routes names "{label}", which is not among [model] labels')
        return self


def load_settings(path: Path | None) -> Settings:
    """The settings in the file (by default ./streamnb.toml) and the environment."""
    table = read_table(path)
    if "fields" not in table and path is None and not DEFAULT_PATH.exists():
        raise SettingsError(
            f"There is no {DEFAULT_PATH} in this folder.",
            f"Write one with `streamnb init FILE > {DEFAULT_PATH}`, or name another with -c.",
        )
    settings = validate(Settings, table, path)
    path = path or DEFAULT_PATH
    fields = {name: field.beside(path) if isinstance(field, Text) else field for name, field in settings.fields.items()}
    return settings.model_copy(update={"snapshots": settings.snapshots.beside(path), "fields": fields})


def read_table(path: Path | None) -> Table:
    """The file with the environment laid over it, unchecked. Only the default file may be absent."""
    table: Table = {}
    if path or DEFAULT_PATH.exists():
        path = path or DEFAULT_PATH
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise SettingsError(f"Cannot read {path}: {error.strerror}.", "Name the settings file with -c.") from None
        except UnicodeDecodeError:
            raise SettingsError(f"{path} is not UTF-8 text.", "Save it as UTF-8, which TOML requires.") from None
        except tomllib.TOMLDecodeError as error:
            remedy = 'Mend that line. Text goes in straight quotes, as in label = "verdict".'
            raise SettingsError(f"{path} is not valid TOML: {error}.", remedy) from None
    for name, text in sorted(os.environ.items()):
        if name.startswith(PREFIX):
            _override(table, name, text)
    return table


def validate(shape: type[Shape], table: object, path: Path | None, within: tuple[str, ...] = ()) -> Shape:
    try:
        return shape.model_validate(table)
    except ValidationError as error:
        details = error.errors(include_input=False)
        faults = dict.fromkeys(_explain([*within, *map(str, each["loc"])], each) for each in details)
        problem = "\n  ".join([f"The settings in {path or DEFAULT_PATH} cannot be used:", *faults])
        raise SettingsError(problem, "docs/settings.md lists every key.") from None


def _flatten(fields: Table, prefix: str = "") -> Iterator[tuple[str, object]]:
    """TOML reads an unquoted order.total as a table inside a table."""
    options = {key for spec in KINDS.values() for key in spec.model_fields}
    for name, spec in fields.items():
        if isinstance(spec, dict) and "kind" not in spec and not options.issuperset(spec):
            yield from _flatten(spec, f"{prefix}{name}.")
        else:
            yield prefix + name, spec


def _override(table: Table, name: str, text: str) -> None:
    *sections, key = steps = name.removeprefix(PREFIX).lower().split("__")
    if not sections:
        # Kubernetes sets variables such as STREAMNB_SERVICE_HOST, so only a near miss is an error.
        section, _, rest = key.partition("_")
        if rest in _keys([section]):
            meant = f"{PREFIX}{section}__{rest}".upper()
            raise SettingsError(f"{name} is not a setting.", f"Write two underscores after the section: {meant}.")
        return
    for section in sections:
        section = _as_written(table, section)
        if not isinstance(table.get(section), dict):
            table[section] = {"kind": table[section]} if section in table and sections[0] == "fields" else {}
        table = table[section]
    table[_as_written(table, key)] = _parse(text, _types_at(steps))


def _as_written(table: Table, key: str) -> str:
    """A variable's name has no letter case, but a field's name and a label have."""
    return next((written for written in table if written.lower() == key), key)


def _parse(text: str, types: list[Any]) -> object:
    """A variable is text, which pydantic converts, unless its key takes a list or a table."""
    if any(get_origin(each) is Literal and text in get_args(each) for each in types):
        return text
    origins = {get_origin(each) for each in types}
    is_list = bool(origins & {list, tuple, set, frozenset})
    is_table = bool(origins & {dict, Mapping}) or any(map(_is_section, types))
    if (is_list or is_table) and text.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(text)
        with suppress(ValueError):
            return tomllib.loads(f"value = {text}")["value"]
    return [item.strip() for item in text.split(",") if item.strip()] if is_list else text


def _is_section(annotation: object) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _alternatives(annotation: Any) -> list[Any]:
    """The plain types in an annotation, without its unions and constraints."""
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if "Union" in str(get_origin(annotation)):
        return [plain for each in get_args(annotation) for plain in _alternatives(each)]
    return [annotation]


def _types_at(steps: list[str]) -> list[Any]:
    types: list[Any] = [Settings]
    for step in steps:
        inner = [
            each.model_fields[step].annotation for each in types if _is_section(each) and step in each.model_fields
        ]
        inner += [get_args(each)[1] for each in types if get_origin(each) in (dict, Mapping)]
        types = [plain for each in inner for plain in _alternatives(each)]
    return types


def _keys(steps: list[str]) -> list[str]:
    return [key for each in _types_at(steps) if _is_section(each) for key in each.model_fields]


def _explain(steps: list[str], error: ErrorDetails) -> str:
    kind = steps.pop(2) if steps[:1] == ["fields"] and steps[2:] and steps[2] in KINDS else None
    steps = [step for step in steps if not re.search(r"^\d+$|\[|^constrained-", step)]  # positions, unions' branches
    where = f"[{steps[0]}] {'.'.join(steps[1:])}".strip() if steps else ""
    if variable := _variable(steps):
        where += f" (from {variable})"
    match error["type"]:
        case "extra_forbidden":
            known = list(KINDS[kind].model_fields) if kind else _keys(steps[:-1])
            return f"{where} is not a setting. {_suggestion(steps[-1], known)}"
        case "missing" | "too_short" if steps == ["fields"]:
            return '[fields] is missing or empty. Name what to learn from, as in text = "text".'
        case "too_short" | "string_too_short" if error["ctx"]["min_length"] == 1:
            return f"{where} should not be empty, or hold an empty value."
        case "too_short":
            return f"{where} should list at least {error['ctx']['min_length']} values."
        case "too_long":
            return f"{where} lists {error['ctx']['actual_length']}, and the limit is {error['ctx']['max_length']}."
        case "missing":
            return f"{where} is missing."
        case "union_tag_invalid" | "union_tag_not_found" | "model_attributes_type" if steps[0] == "fields":
            return f"{where} needs a kind. {_suggestion(str(error.get('ctx', {}).get('tag', '')), list(KINDS))}"
        case "tuple_type" | "list_type":
            return f"{where} should be a list, in square brackets."
        case "model_type" | "dict_type":
            return f"{where} should be a table of keys and values."
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    return f"{where}{' ' if message.startswith('should') or not where else ': '}{message}.".strip()


def _variable(steps: list[str]) -> str | None:
    """The variable that set this key, if one did."""
    name = PREFIX + "__".join(steps).upper()
    below = [each for each in os.environ if each.startswith(f"{name}__") and not _types_at(steps)]
    return name if name in os.environ else next(iter(below), None)


def _suggestion(word: str, known: list[str]) -> str:
    if homes := [section for section in Settings.model_fields if word in _keys([section])]:
        return f"It belongs under [{homes[0]}]."
    if nearest := get_close_matches(word.lower(), known, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Choose from {', '.join(known)}."
