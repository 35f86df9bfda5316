"""All that follows from the declared fields. It never changes, so every model with the same fields shares one."""

from collections.abc import Iterator, Mapping

import numpy as np

from streamnb.arrays import Floats
from streamnb.errors import SettingsError
from streamnb.features.converters import Extraction, converter_for
from streamnb.features.layout import in_order, lay_out
from streamnb.features.tokenize import ITEM_END, EventFeatures, declared_values
from streamnb.features.unicode import alphabets, code_points
from streamnb.features.vectors import EmbeddedField, VectorField
from streamnb.settings.model import Category, FieldSpec, Number, Text, Vector


class Schema:
    def __init__(self, fields: Mapping[str, FieldSpec], *, textbook: bool) -> None:
        self.fields, self.textbook = in_order(fields), textbook
        self.names = list(self.fields)
        self.numbers = sum(isinstance(field, Number | Vector) for field in fields.values())  # these fields come last
        self.texts = len(fields) - self.numbers
        self.converters = list(map(converter_for, self.names, self.fields.values()))
        self.extractions = [each.convert for each in self.converters if isinstance(each.convert, Extraction)]
        self.vector_fields = list(self._vector_fields())  # by slot
        self.embedded = [field for field in self.vector_fields if isinstance(field, EmbeddedField)]
        if textbook and self.vector_fields:
            problem = f'The textbook method has no likelihood for the vector of field "{self.vector_fields[0].name}".'
            raise SettingsError(problem, "Leave out [model] method, or the vector.")

        layout = lay_out(self.fields, textbook=textbook)
        self.alphabets = alphabets(frozenset(layout.fields["alphabet"][: self.texts].tolist()))
        seeds = layout.views["seed"][layout.fields["view_id"]]
        declared = list(map(self._declared, self.fields.values(), layout.fields["alphabet"], seeds))
        layout.fields["end"] = np.cumsum([len(values) for values in declared])
        layout.fields["start"][1:] = layout.fields["end"][:-1]
        self.layout = layout._replace(declared=np.concatenate(declared))

    def encoder_digests(self) -> dict[str, str]:
        """By field. This loads the encoders."""
        return {field.name: field.load().digest for field in self.embedded}

    def _vector_fields(self) -> Iterator[VectorField | EmbeddedField]:
        for index, (name, field) in enumerate(self.fields.items()):
            if isinstance(field, Vector):
                yield VectorField(name, field.length, index - self.texts)
            elif isinstance(field, Text) and field.embed:
                yield EmbeddedField(name, field.embed)

    def _declared(self, field: FieldSpec, alphabet: int, seed: np.uint64) -> Floats:
        """A category's allowed values, or a number's edges."""
        if isinstance(field, Category) and field.values:
            text = code_points(chr(ITEM_END).join(field.values))
            return np.unique(declared_values(self.alphabets, alphabet, seed, text, EventFeatures.empty(1)))
        return np.array(field.edges if isinstance(field, Number) and field.edges else (), np.float64)
