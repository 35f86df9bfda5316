"""`streamnb replay`: the worker's engine over files or a topic, outside any consumer group."""

import sys
from collections import Counter
from contextlib import nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamnb.cli.options import (
    EVENTS_FILE,
    Config,
    Decimal,
    Delimiter,
    Encoding,
    check_encoding,
    prepare,
    table_options,
)
from streamnb.errors import SettingsError, StreamNBError

if TYPE_CHECKING:
    from streamnb.cli.replay_inputs import ReplayInputs
    from streamnb.evaluation.evaluator import Evaluator
    from streamnb.kafka.merging import MergedTopic
    from streamnb.model.estimator import Estimator
    from streamnb.settings.load import Settings

EARLIEST_UNTIL = 1e8  # 1973. A smaller count of seconds is a year or a month, such as 2024 or 202405

TOPIC = typer.Option(metavar="NAME", help="Read this topic, up to its present end, in place of files.")
EVALUATE = typer.Option("--evaluate", help="Predict each labelled event before learning it, and report quality.")
DELAY = typer.Option(metavar="7d|500", help="With --evaluate: learn each label this long, or this many events, late.")
AGAINST = typer.Option(metavar="FILE", help="With --evaluate: score these other settings on the same events.")
REPORT = typer.Option(metavar="FILE", help="With --evaluate: write the report here too, as JSON.")
UNTIL = typer.Option(metavar="TIME", help="With --save: from when `run` should read the labelled topics.")


def replay(
    files: Annotated[list[Path] | None, EVENTS_FILE] = None,
    config: Config = None,
    topic: Annotated[str | None, TOPIC] = None,
    evaluate: Annotated[bool, EVALUATE] = False,
    delay: Annotated[str | None, DELAY] = None,
    against: Annotated[Path | None, AGAINST] = None,
    report: Annotated[Path | None, REPORT] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Start from the newest snapshot.")] = False,
    save: Annotated[bool, typer.Option("--save", help="Store the model as a snapshot for `streamnb run`.")] = False,
    until: Annotated[str | None, UNTIL] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Learn and predict the events in files or a topic."""
    given = {"FILE": files, "--topic": topic, "--evaluate": evaluate, "--delay": delay, "--against": against}
    given |= {"--report": report, "--resume": resume, "--save": save, "--until": until}
    _check_options({name for name, value in given.items() if value})
    check_encoding(encoding, topic)
    settings = prepare(config)

    from streamnb.cli import evaluating
    from streamnb.settings.load import DEFAULT_PATH, load_settings

    other = load_settings(against) if against else None
    lateness, since = evaluating.read_delay(delay), _moment(until)
    for each in filter(None, (settings, other)) if files else ():
        _require_times(each, by_half_life=not resume, by_delay=isinstance(lateness, timedelta))
    if report:
        evaluating.check_report_path(report, [*(files or ()), config or DEFAULT_PATH, *filter(None, [against])])

    from streamnb.cli.replay_inputs import ReplayInputs
    from streamnb.evaluation.evaluator import Evaluator
    from streamnb.model.estimators import new_estimator

    if resume or save:
        from streamnb.snapshots import history
    resumed = history.resume(settings) if resume else None
    if save:
        history.check_until(resumed, since)
    model = resumed.model if resumed else new_estimator(settings)
    evaluator, rival = Evaluator(model, lateness) if evaluate else None, None
    other_model = other and new_estimator(other)

    inputs = ReplayInputs(files or [], table_options(delimiter, decimal, encoding), _open_topic(settings, topic))
    with inputs.repeatable() if other else nullcontext():
        totals = _run(inputs, settings, model, evaluator)
        if other and other_model:
            _say(f"With {against}:")
            rival = Evaluator(other_model, lateness)
            totals["refused"] += _run(inputs, other, other_model, rival, with_predictions=False)["refused"]
    if evaluator:
        evaluating.conclude(evaluator, rival, delay, report)
    if not model.learned and (save or totals["predicted"]):
        check = f'Check that the labels are in "{settings.event.label}", where [event] label says.'
        remedy = "Mend the lines above." if totals["refused"] else check
        if save:  # running workers would load the empty model
            raise StreamNBError("Nothing was learned, so the model was not saved.", remedy)
        _say(f"Nothing was learned, so the model knows nothing. {remedy}")
    if save:
        entry = history.save(settings, model, resumed=resumed, until=since)
        _say(f"Saved snapshot {entry.id} in {settings.snapshots.location}.")
    raise typer.Exit(1 if totals["refused"] else 0)


def _check_options(given: set[str]) -> None:
    if len(given & {"FILE", "--topic"}) != 1:
        raise SettingsError("replay needs one source of events.", "Name a FILE or several, or a topic with --topic.")
    if "--until" in given and "--save" not in given:
        raise SettingsError("--until says where the saved history ends.", "Add --save, or leave out --until.")
    if "--evaluate" not in given and (stray := sorted(given & {"--delay", "--against", "--report"})):
        raise SettingsError(f"{stray[0]} is part of an evaluation.", f"Add --evaluate, or leave out {stray[0]}.")
    if {"--against", "--resume"} <= given:
        problem = "With --resume, only one of the two settings would start from a trained model."
        raise SettingsError(problem, "Leave out --resume, or --against.")
    if {"--topic", "--resume"} <= given:
        raise SettingsError("A snapshot may have learned the topic's events already.", "Leave out --resume.")
    if {"--topic", "--save"} <= given:
        problem = "--save is for history that no topic holds, since the worker would count a topic's events again."
        raise SettingsError(problem, "Leave out --save. `streamnb run` learns its labelled topics by itself.")


def _require_times(settings: "Settings", *, by_half_life: bool, by_delay: bool) -> None:
    if not settings.event.time and (by_delay or (by_half_life and isinstance(settings.model.half_life, timedelta))):
        needs = "A delay" if by_delay else "A half-life"
        problem = f"{needs} by time needs each event's time, and a file has no record timestamps."
        raise SettingsError(problem, "Set [event] time to the field that holds it.")


def _open_topic(settings: "Settings", name: str | None) -> "MergedTopic | None":
    if not name:
        return None
    from streamnb.kafka.merging import MergedTopic
    from streamnb.settings.kafka import required

    return MergedTopic(required(settings.kafka), name)


def _run(
    inputs: "ReplayInputs",
    settings: "Settings",
    model: "Estimator",
    evaluator: "Evaluator | None",
    *,
    with_predictions: bool = True,
) -> Counter[str]:
    from streamnb.cli.unused_settings import UnusedSettings
    from streamnb.replay import Replay

    unused = UnusedSettings(settings)
    run = Replay(settings, model, evaluator, unused.see)
    inputs.feed(run, with_predictions=with_predictions)
    _say("\n".join([_summary(run.totals), *(unused.warnings(model.labels) if run.totals["learned"] else ())]))
    return run.totals


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _summary(totals: Counter[str]) -> str:
    words = {"repeated": "already known", "skipped": "skipped", "refused": "refused"}
    counts = [f"{word} {totals[name]:,}" for name, word in words.items() if totals[name]]
    return ", ".join([f"Learned {totals['learned']:,}", f"predicted {totals['predicted']:,}", *counts]) + "."


def _moment(until: str | None) -> float | None:
    from streamnb.wire.decode.times import seconds

    if not until:
        return None
    with suppress(ValueError, OverflowError):
        if (moment := seconds(until)) > EARLIEST_UNTIL:
            return moment
    raise SettingsError(f"--until {until} is not a time.", "Write it as 2024-05-31T14:00:00Z.")
