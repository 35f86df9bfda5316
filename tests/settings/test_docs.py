import re
import tomllib
from pathlib import Path
from typing import get_args

import pytest
from pydantic import TypeAdapter

from streamnb.errors import Cause
from streamnb.settings.load import KINDS, Settings

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "settings.md").read_text(encoding="utf-8")


def documented(section):
    """Each key in the section's table, and what stands in its Default column."""
    text = PAGE.partition(f"## `[{section}]`")[2].partition("\n## ")[0]
    return {key: default.strip() for key, default in re.findall(r"(?m)^\| `(\w+)` \|([^|]*)\|", text)}


def declared(section):
    annotation = Settings.model_fields[section].annotation
    metadata = KINDS.values() if section == "fields" else (get_args(annotation) or [annotation])[:1]
    return {key: field for shape in metadata for key, field in shape.model_fields.items()}


@pytest.mark.parametrize("section", Settings.model_fields)
def test_the_page_lists_every_key_with_its_default(section):
    rows, fields = documented(section), declared(section)
    assert rows.keys() == fields.keys()
    for key, field in fields.items():
        if literal := re.fullmatch(r"`([^`]+)`", rows[key]):
            value = tomllib.loads(f"value = {literal[1]}")["value"]
            assert TypeAdapter(field.rebuild_annotation()).validate_python(value) == field.default, key
        elif key != "kind":
            assert field.is_required() if not rows[key] else not field.default, key


def test_the_pages_example_is_valid():
    assert Settings.model_validate(tomllib.loads(re.search(r"(?s)```toml\n(.*?)```", PAGE)[1])).kafka


def test_every_cause_of_a_dead_letter_is_explained():
    page = (DOCS / "events.md").read_text(encoding="utf-8")
    assert [cause for cause in Cause if f"`{cause}`" not in page] == []
