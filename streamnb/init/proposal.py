"""Writes what was inferred as a streamnb.toml, with the reason for each choice beside it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import median

from streamnb.errors import StreamNBError
from streamnb.files.lines import printable
from streamnb.init.fields import Choice, choose_fields
from streamnb.init.places import Places, Setting
from streamnb.settings.writing import toml_key, toml_value

MAX_LEFT_OUT = 50
FEW_LABELS, EMBEDDING_MODEL = 50, "Xenova/all-MiniLM-L6-v2"
FORGETTING = """\
# If what the labels mean drifts, let old events fade:
# [model]
# half_life = "30d"  # or a number of labelled events
"""


def propose(name: str, places: Places, sections: dict[str, list[Setting]]) -> str:
    """`sections` are written first, as they are."""
    choices = choose_fields(places.columns, places.labels, places.rows)
    left_out = [f"{toml_key(choice.name)}: {choice.reason}" for choice in choices if not choice.kind]
    fields = [Setting(choice.name, choice.kind, choice.reason) for choice in choices if choice.kind]
    if not fields:
        problem = f"The events of {name} hold nothing to learn from. {'; '.join(left_out[:10])}"
        raise StreamNBError(printable(problem.strip()), "Give events that hold text, categories or numbers.")
    if more := len(left_out[MAX_LEFT_OUT:]):
        left_out[MAX_LEFT_OUT:] = [f"and {more:,} more"]
    title = f"From {len(places.rows):,} events of {name}, {len(places.labels):,} of them labelled."
    tables = [_table(*each) for each in {**sections, "event": places.settings, "fields": fields}.items()]
    notes = [_comments(["Left out:", *(f"  {line}" for line in left_out)])] if left_out else []
    return "\n".join([_comments([title]), *tables, *notes, *_embedding(choices, places.labels), FORGETTING])


def _embedding(choices: list[Choice], labels: Mapping[int, str]) -> list[str]:
    """A suggestion, if there is a text and the typical class has few events."""
    texts, sizes = [choice.name for choice in choices if choice.kind == "text"], Counter(labels.values()).values()
    if not texts or any(choice.kind == "vector" for choice in choices) or (sizes and median(sizes) >= FEW_LABELS):
        return []
    lines = [
        "With few labels for each class, English text does better if it is also embedded. That takes milliseconds an",
        "event, and the extra `embed`. In [fields], write:",
        f'{toml_key(texts[0])} = {{ kind = "text", embed = "{EMBEDDING_MODEL}" }}',
    ]
    return [_comments(lines)]


def _table(name: str, settings: list[Setting]) -> str:
    lines = [f"{toml_key(key)} = {toml_value(value)}" for key, value, _ in settings]
    width = min(max(map(len, lines)), 48)
    commented = (
        f"{line:{width}}  # {printable(setting.reason)}\n" for line, setting in zip(lines, settings, strict=True)
    )
    return f"[{name}]\n{''.join(commented)}"


def _comments(lines: Iterable[str]) -> str:
    return "".join(f"# {printable(line)}\n" for line in lines)
