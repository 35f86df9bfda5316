"""Writes what was inferred as a streamnb.toml, with the reason for each choice beside it."""

import re
from collections.abc import Iterable

import orjson

from streamnb.errors import StreamNBError
from streamnb.files.lines import printable
from streamnb.init.fields import choose_fields
from streamnb.init.places import Places, Setting

MAX_LEFT_OUT = 50
FORGETTING = """\
# If what the labels mean drifts, let old events fade:
# [model]
# half_life = "30d"  # or a number of labelled events
"""


def propose(name: str, places: Places, sections: dict[str, list[Setting]]) -> str:
    """`sections` are written first, as they are."""
    choices = choose_fields(places.columns, places.labels, places.rows)
    left_out = [f"{_key(choice.name)}: {choice.reason}" for choice in choices if not choice.kind]
    fields = [Setting(choice.name, choice.kind, choice.reason) for choice in choices if choice.kind]
    if not fields:
        problem = f"The events of {name} hold nothing to learn from. {'; '.join(left_out[:10])}"
        raise StreamNBError(printable(problem.strip()), "Give events that hold text, categories or numbers.")
    if more := len(left_out[MAX_LEFT_OUT:]):
        left_out[MAX_LEFT_OUT:] = [f"and {more:,} more"]
    title = f"From {len(places.rows):,} events of {name}, {len(places.labels):,} of them labelled."
    tables = [_table(*each) for each in {**sections, "event": places.settings, "fields": fields}.items()]
    notes = [_comments(["Left out:", *(f"  {line}" for line in left_out)])] if left_out else []
    return "\n".join([_comments([title]), *tables, *notes, FORGETTING])


def _table(name: str, settings: list[Setting]) -> str:
    lines = [f"{_key(key)} = {_value(value)}" for key, value, _ in settings]
    width = min(max(map(len, lines)), 48)
    commented = (
        f"{line:{width}}  # {printable(setting.reason)}\n" for line, setting in zip(lines, settings, strict=True)
    )
    return f"[{name}]\n{''.join(commented)}"


def _comments(lines: Iterable[str]) -> str:
    return "".join(f"# {printable(line)}\n" for line in lines)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: str | list[str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    # TOML's strings are JSON's, but for the control characters that JSON lets through.
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", orjson.dumps(value).decode())
