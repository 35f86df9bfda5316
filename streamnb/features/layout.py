"""The declared fields as flat arrays for compiled code.

A field is seen through views, and each feature belongs to one. Under the weighted method a text has four: its words,
pairs of words, stems and, in scripts written without spaces, triples. With `embed`, its vector is a fifth. Any
other field has one.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamnb.arrays import Floats, Ints, Structs
from streamnb.features import unicode
from streamnb.features.hashing import seed
from streamnb.settings.model import Category, Custom, FieldSpec, Number, Text, Vector

# What a view holds. A field's kind is that of its first view.
WORDS, PAIRS, STEMS, TRIPLES, VALUES, EXTRACTED, INTERVALS, BUCKETS, VECTOR = range(9)
VIEW_NAMES = ("words", "pairs", "stems", "triples", "values", "extracted", "intervals", "buckets", "vector")

LIKELIHOODS = ("multinomial", "presence", "bernoulli", "complement", "categorical", "gaussian")
MULTINOMIAL, PRESENCE, BERNOULLI, COMPLEMENT, CATEGORICAL, GAUSSIAN = range(len(LIKELIHOODS))

FIELD = np.dtype(
    [
        ("kind", np.int64),
        ("view_id", np.int64),  # its first
        ("views", np.int64),
        ("alphabet", np.int64),
        ("start", np.int64),  # its edges or declared values, in Layout.declared
        ("end", np.int64),
    ]
)
VIEW = np.dtype(
    [
        ("seed", np.uint64),
        ("kind", np.int64),
        ("field", np.int64),
        ("likelihood", np.int64),
        ("repeats", np.bool_),  # whether a feature that occurs twice in an event counts twice
        ("many", np.bool_),  # whether an event usually has many features in this view
    ],
    align=True,
)


class Layout(NamedTuple):
    fields: Structs
    views: Structs
    declared: Floats  # sorted within a field; a category's value is its key, as a number
    vector_fields: Ints  # those that have a vector. A vector's slot is its field's place here


def in_order(fields: Mapping[str, FieldSpec]) -> dict[str, FieldSpec]:
    """Numbers and vectors last, and otherwise by name, so that the order of the settings changes nothing."""
    return dict(sorted(fields.items(), key=lambda item: (isinstance(item[1], Number | Vector), item[0])))


def lay_out(fields: Mapping[str, FieldSpec], *, textbook: bool) -> Layout:
    """The layout of fields that are already in order. Declared values are left for the schema to fill in."""
    rows, views = [], list[tuple[int, int, int, int, bool, bool]]()
    for name, field in fields.items():
        kinds, likelihood = _views(field, textbook)
        rows.append((kinds[0], len(views), len(kinds), _alphabet(field, textbook), 0, 0))
        repeats = textbook and likelihood in (MULTINOMIAL, COMPLEMENT)
        for kind in kinds:
            many = isinstance(field, Text | Custom) and kind != VECTOR
            views.append((seed(f"{VIEW_NAMES[kind]}:{name}"), kind, len(rows) - 1, likelihood, repeats, many))
    table = np.array(views, VIEW)
    return Layout(np.array(rows, FIELD), table, np.empty(0), table["field"][table["kind"] == VECTOR])


def _views(field: FieldSpec, textbook: bool) -> tuple[list[int], int]:
    match field:
        case Text():
            weighted = [WORDS, PAIRS, STEMS, TRIPLES, *([VECTOR] if field.embed else [])]
            return [WORDS] if textbook else weighted, LIKELIHOODS.index(field.likelihood)
        case Vector():
            return [VECTOR], GAUSSIAN
        case Custom():
            return [EXTRACTED], LIKELIHOODS.index(field.likelihood)
        case Category():
            return [VALUES], CATEGORICAL
        case Number():
            return ([INTERVALS], CATEGORICAL) if field.edges else ([BUCKETS], GAUSSIAN)


def _alphabet(field: FieldSpec, textbook: bool) -> int:
    cased = isinstance(field, Custom) or (isinstance(field, Text | Category) and field.case_sensitive)
    if textbook and isinstance(field, Text):
        return unicode.TEXTBOOK_CASED if cased else unicode.TEXTBOOK
    return unicode.CASED if cased else unicode.FOLDED
