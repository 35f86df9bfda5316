"""Writes users' text into a settings file, where it stays text."""

import re

import orjson


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_value(name)


def toml_value(value: str | list[str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    # TOML's strings are JSON's, but for the control characters that JSON lets through.
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", orjson.dumps(value).decode())
