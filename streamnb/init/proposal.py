"""Writes what was inferred as a streamnb.toml, with the reason for each choice beside it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import median

import structlog

from streamnb.errors import StreamNBError
from streamnb.files.lines import printable
from streamnb.init.columns import MOSTLY
from streamnb.init.dry_run import DryRun, Tried
from streamnb.init.fields import Choice, choose_fields
from streamnb.init.places import Places, Setting
from streamnb.settings.writing import toml_key, toml_value

MAX_LEFT_OUT = 50
REFUSED_SHARE = 0.01  # of the sample; a field that costs more events than this is left out
FEW_LABELS, EMBEDDING_MODEL = 50, "Xenova/all-MiniLM-L6-v2"
TAGS = """\
[model]
multilabel = true  # the label is a list
# half_life = "30d"  # if what the tags mean drifts; or a number of labelled events
"""
FORGETTING = """\
# If what the labels mean drifts, let old events fade:
# [model]
# half_life = "30d"  # or a number of labelled events
"""


def propose(name: str, places: Places, sections: dict[str, list[Setting]], dry_run: DryRun) -> str:
    """`sections` are written first, as they are."""
    choices = choose_fields(places.columns, places.labels, places.rows)
    _require_fields(name, choices)
    choices, tried = _without_failing(choices, places, dry_run)
    warnings = _warnings(name, tried)
    left_out = _left_out(choices)
    fields = [Setting(choice.name, choice.kind, choice.reason) for choice in choices if choice.kind]
    if more := len(left_out[MAX_LEFT_OUT:]):
        left_out[MAX_LEFT_OUT:] = [f"and {more:,} more"]
    title = f"From {len(places.rows):,} events of {name}, {len(places.labels):,} of them labelled."
    tables = [_table(*each) for each in {**sections, "event": places.settings, "fields": fields}.items()]
    notes = [_comments(["Left out:", *(f"  {line}" for line in left_out)])] if left_out else []
    return "\n".join(
        [
            _comments([title, *warnings]),
            *tables,
            *notes,
            *_embedding(choices, places.labels),
            TAGS if places.has_tags else FORGETTING,
        ]
    )


def _require_fields(name: str, choices: list[Choice]) -> None:
    if not _kinds(choices):
        problem = f"The events of {name} hold nothing to learn from. {'; '.join(_left_out(choices)[:10])}"
        raise StreamNBError(printable(problem.strip()), "Give events that hold text, categories or numbers.")


def _without_failing(choices: list[Choice], places: Places, dry_run: DryRun) -> tuple[list[Choice], Tried]:
    """Leave out the fields for which too much of the sample is refused, unless that would leave none."""
    tried, failing = dry_run.run(kinds := _kinds(choices)), {}
    cells = {column.name for column in places.columns if column.is_cells}
    for name, kind in kinds.items() if len(tried.problems) > 1 else ():
        # A text is too much to lose for a few events, and a table's slips of the hand have been weighed already.
        share = 1 - MOSTLY if kind == "text" or name in cells else REFUSED_SHARE
        if len(problems := dry_run.problems_of(name, kind, tried)) > max(share * len(places.rows), 1):
            reason = f"as a {kind}, it had {len(problems):,} of the sample refused. {problems[0]}"
            failing[name] = Choice(name, None, reason)
    if not failing or len(failing) == len(kinds):
        return choices, tried
    choices = [failing.get(choice.name, choice) for choice in choices]
    return choices, dry_run.run(_kinds(choices))


def _warnings(name: str, tried: Tried) -> list[str]:
    """What the settings still cannot read. It is logged too, since the settings most likely go straight to a file."""
    warnings = [f"{tried.stop.problem} {tried.stop.remedy}"] if tried.stop else []
    if tried.problems:
        first = tried.problems[min(tried.problems)]
        if not tried.learned:
            problem = f"The settings that seem to fit {name} learn none of its events. {first.problem}"
            raise StreamNBError(printable(problem), printable(first.remedy))
        warnings.append(f"These settings refuse {len(tried.problems):,} of the sample's events. {first}")
    for warning in warnings:
        structlog.get_logger().warning(printable(warning))
    return warnings


def _kinds(choices: list[Choice]) -> dict[str, str]:
    return {choice.name: choice.kind for choice in choices if choice.kind}


def _left_out(choices: list[Choice]) -> list[str]:
    return [f"{toml_key(choice.name)}: {choice.reason}" for choice in choices if not choice.kind]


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
