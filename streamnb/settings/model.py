"""What a model is told: its fields and its method. These classes are the [fields] and [model] settings."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    FiniteFloat,
    WrapValidator,
    model_validator,
)

from streamnb.limits import MAX_FIELDS, MAX_MEMORY, MAX_VECTOR_LENGTH
from streamnb.values import fold, spell

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
LONGEST = timedelta(seconds=1e12)
LEAST_MEMORY = 8 << 20


class Section(BaseModel):
    """Settings that cannot change, and that refuse a key they do not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return min(value, LONGEST)
    if str(value).strip().endswith("M"):
        raise ValueError('should say "m" for minutes, or give months in days, such as "30d"')
    if match := re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(ms|[smhdw])\s*", str(value).lower()):
        return timedelta(seconds=min(float(match[1]) * SECONDS[match[2]], LONGEST.total_seconds()))
    raise ValueError('should be a duration such as "90s", "15m", "12h" or "30d"')


def _half_life(value: object) -> float | timedelta:
    """A bare number counts events."""
    return float(str(value)) if re.fullmatch(r"\d+(\.\d+)?(e\+\d+)?", str(value)) else _duration(value)


def _memory(value: object, parse: Callable[[object], ByteSize]) -> ByteSize:
    with suppress(OverflowError, ValueError):
        if LEAST_MEMORY <= (size := parse(value)) <= MAX_MEMORY:
            return size
    raise ValueError('should be a size from "8MiB" to "1TiB"')


Duration = Annotated[timedelta, BeforeValidator(_duration), Field(gt=timedelta(0))]
HalfLife = Annotated[Annotated[FiniteFloat, Field(ge=1)] | Duration, BeforeValidator(_half_life)]
Probability = Annotated[float, Field(ge=0, le=1)]
Value = Annotated[str, BeforeValidator(spell), Field(min_length=1)]


class Text(Section):
    kind: Literal["text"] = "text"
    likelihood: Literal["multinomial", "presence", "bernoulli", "complement"] = "multinomial"  # textbook only
    case_sensitive: bool = False
    embed: Annotated[str, Field(min_length=1)] | None = None  # a model's name on the Hugging Face hub, or its folder

    def beside(self, settings_file: Path) -> Self:
        """This field with its model's folder placed by the settings file, wherever the command was started."""
        if self.embed and (folder := settings_file.parent / Path(self.embed).expanduser()).is_dir():
            return self.model_copy(update={"embed": str(folder.absolute())})
        return self


class Category(Section):
    kind: Literal["category"] = "category"
    values: Annotated[tuple[Value, ...], Field(min_length=1)] | None = None
    case_sensitive: bool = False


class Number(Section):
    kind: Literal["number"] = "number"
    edges: Annotated[tuple[FiniteFloat, ...], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _edges_rise(self) -> Self:
        if any(low >= high for low, high in pairwise(self.edges or ())):
            raise ValueError("edges should rise from each to the next")
        return self


class Vector(Section):
    kind: Literal["vector"] = "vector"
    length: Annotated[int, Field(ge=1, le=MAX_VECTOR_LENGTH)] | None = None  # by default, that of the first one learned


class Custom(Section):
    """A field whose features come from the user's function: a value in, strings out."""

    kind: Literal["custom"] = "custom"
    extractor: Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]
    likelihood: Literal["multinomial", "presence", "bernoulli", "complement"] = "multinomial"  # textbook only


def _spelled_out(value: Any) -> Any:
    """A bare kind, such as "text", is short for { kind = "text" }."""
    return {"kind": value.strip().lower()} if isinstance(value, str) else value


FieldSpec = Text | Category | Number | Vector | Custom
Fields = Annotated[
    dict[str, Annotated[FieldSpec, Field(discriminator="kind"), BeforeValidator(_spelled_out)]],
    Field(min_length=1, max_length=MAX_FIELDS),
]


def embedding_model(field: FieldSpec) -> str | None:
    return field.embed if isinstance(field, Text) else None


class ModelSpec(Section):
    method: Literal["weighted", "textbook"] = "weighted"
    prior: Literal["learned", "uniform"] = "learned"
    smoothing: Annotated[FiniteFloat, Field(ge=0)] = 1.0
    labels: Annotated[tuple[Value, ...], Field(min_length=2)] | None = None
    multilabel: bool = False
    aliases: dict[Value, Value] = {}
    half_life: HalfLife | None = None
    min_confidence: Probability = 0.0
    thresholds: dict[Value, Annotated[float, Field(gt=0, le=1)]] = {}
    memory: Annotated[ByteSize, WrapValidator(_memory)] = ByteSize(512 << 20)

    @model_validator(mode="after")
    def _labels_agree(self) -> Self:
        declared = {fold(label) for label in self.labels or ()}
        if self.labels and len(declared) < len(self.labels):
            raise ValueError("labels should differ by more than letter case")
        for label in self.thresholds:
            if declared and fold(label) not in declared:
                raise ValueError(f'thresholds names "{label}", which is not among the labels')
        return self

    @model_validator(mode="after")
    def _aliases_agree(self) -> Self:
        if len(self.new_names) < len(self.aliases):
            raise ValueError("aliases names one label twice, in different letter case")
        for old, new in self.aliases.items():
            if fold(old) == fold(new):
                raise ValueError(f'aliases has "{old}" on both sides; to choose how it is written, list it in labels')
            if fold(new) in self.new_names:
                raise ValueError(f'aliases turns "{old}" into "{new}", and that into another; name the last one')
            if self.labels and fold(new) not in map(fold, self.labels):
                raise ValueError(f'aliases names "{new}", which is not among the labels')
        for label in self.thresholds:
            if fold(label) in self.new_names:
                raise ValueError(
                    f'thresholds names "{label}", which aliases turns into "{self.new_names[fold(label)]}"'
                )
        return self

    @model_validator(mode="after")
    def _tags_can_be_combined(self) -> Self:
        if self.multilabel and self.method == "textbook":
            raise ValueError(
                "multilabel needs the weighted method, since the textbook one shares a probability of 1 out"
            )
        if self.multilabel and self.min_confidence:
            raise ValueError("min_confidence has no meaning with multilabel; give the tags thresholds instead")
        return self

    @property
    def new_names(self) -> dict[str, str]:
        """The aliases, by the folded old name."""
        return {fold(old): new for old, new in self.aliases.items()}
