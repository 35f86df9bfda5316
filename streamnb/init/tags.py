"""Finds a label that is a list of tags."""

import re
from collections import Counter
from dataclasses import replace

from streamnb.files.header import plain_name
from streamnb.init.columns import SampledColumn
from streamnb.init.label import LABEL_NAMES
from streamnb.model.tags import listed_tags
from streamnb.values import is_missing

QUOTED_LIST = re.compile(r"""\[\s*(["'].*["'])?\s*\]""")
NO_TAGS = "(no tags)"
SINGLE_NAMES, PLURAL_NAMES = ("label",), ("labels", "tags", "intents", "topics", "categories")


def find_tags(columns: dict[str, SampledColumn], asked: str | None) -> SampledColumn | None:
    """The label's column if it holds lists, with each event's commonest tag standing for its list."""
    by_name = {plain_name(name): column for name, column in columns.items()}
    # Beside a column that is named like a label, a list of tags is evidence.
    has_a_label = any("".join(column.words) in LABEL_NAMES for column in columns.values())
    names = [*SINGLE_NAMES, *(() if has_a_label else PLURAL_NAMES)]
    column = next((by_name[name] for name in ([plain_name(asked)] if asked else names) if name in by_name), None)
    if column is None or any(isinstance(value, dict) for value in column.values.values()):
        return None
    given = column.values | dict.fromkeys(column.empty_lists, ())
    lists = {row: [tag for tag in listed_tags(value) if not is_missing(tag)] for row, value in given.items()}
    if any(isinstance(tag, dict | list) for tags in lists.values() for tag in tags):
        return None
    counts = Counter(str(tag).strip() for tags in lists.values() for tag in tags)
    is_list = any(isinstance(value, list) or QUOTED_LIST.fullmatch(str(value)) for value in column.values.values())
    # A class's name may have a comma in it too, but then its parts do not also come alone or in other company.
    companies = Counter(str(tag).strip() for tags in set(map(tuple, lists.values())) for tag in tags)
    is_parted = 2 * sum(count > 1 for count in companies.values()) > len(companies)
    if not (is_list or (is_parted and max(map(len, lists.values())) > 1)):
        return None
    commonest = {
        row: max((str(tag).strip() for tag in tags), key=counts.__getitem__, default=NO_TAGS)
        for row, tags in lists.items()
    }
    return replace(column, values=commonest)
