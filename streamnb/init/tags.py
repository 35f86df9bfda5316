"""Finds a label that is a list of tags."""

from collections import Counter
from dataclasses import replace

from streamnb.files.header import plain_name
from streamnb.init.columns import SampledColumn
from streamnb.model.tags import listed_tags
from streamnb.values import is_missing

NO_TAGS = "(no tags)"
SINGLE_NAMES, PLURAL_NAMES = ("label",), ("labels", "tags", "intents", "topics", "categories")
OTHER_LABELS = {"label", "target", "class", "verdict"}  # beside one of these, a list of tags is evidence


def find_tags(columns: dict[str, SampledColumn], asked: str | None) -> SampledColumn | None:
    """The label's column if it holds lists, with each event's commonest tag standing for its list."""
    by_name = {plain_name(name): column for name, column in columns.items()}
    names = [*SINGLE_NAMES, *(() if OTHER_LABELS & by_name.keys() else PLURAL_NAMES)]
    column = next((by_name[name] for name in ([plain_name(asked)] if asked else names) if name in by_name), None)
    if column is None or any(isinstance(value, dict) for value in column.values.values()):
        return None
    lists = {row: [tag for tag in listed_tags(value) if not is_missing(tag)] for row, value in column.values.items()}
    if any(isinstance(tag, dict | list) for tags in lists.values() for tag in tags):
        return None
    counts = Counter(str(tag).strip() for tags in lists.values() for tag in tags)
    is_list = any(isinstance(value, list) or str(value).startswith("[") for value in column.values.values())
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
