"""`streamnb demo`: the worker at work, with nothing to set up."""

from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamnb.cli.options import Config, prepare_process, table_options
from streamnb.cli.serving import refuse_windows
from streamnb.errors import SettingsError, StreamNBError

if TYPE_CHECKING:
    from streamnb.files.lines import FileChunk
    from streamnb.settings.load import Settings

SAMPLE_EVENTS = 1030  # a whole number of rounds


def demo(
    events: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your own labelled events: JSON Lines or CSV.", exists=True, dir_okay=False),
    ] = None,
    config: Config = None,
) -> None:
    """Watch the worker learn, on a broker inside this process."""
    refuse_windows("demo")
    if config and not events:
        raise SettingsError("The sample stream has settings of its own.", "Add --events FILE, or leave out -c.")
    if not find_spec("confluent_kafka"):
        raise StreamNBError(
            "The demo's broker comes with confluent-kafka, which is not installed.",
            "Install streamnb with its demo extra, or run: pip install confluent-kafka",
        )
    prepare_process()
    import structlog
    from rich.console import Console

    from streamnb.demo.deployment import demo_deployment
    from streamnb.demo.late_labels import play_late_labels
    from streamnb.demo.rounds import demo_events, play
    from streamnb.demo.tickets import FIELDS
    from streamnb.files.lines import printable
    from streamnb.service.warm_up import warm_up
    from streamnb.settings.load import Settings

    settings = _settings_for(events, config) if events else Settings.model_validate({"fields": FIELDS})
    warm_up(settings)  # which may announce a long first compile; after that the logs would only break up the table
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    console = Console(markup=False, emoji=False, highlight=False)
    fields = ", ".join(f"{name} ({spec.kind})" for name, spec in settings.fields.items())
    console.print(printable(f"Streaming {events or 'made-up support tickets'} through a Kafka broker in this process."))
    console.print(printable(f"Fields: {fields}."))
    console.print("Each event is predicted first, and its label is sent afterwards.\n")
    tally: Counter[str] = Counter()
    with demo_deployment(settings, with_join=not events) as deployment:
        play(deployment, demo_events(_chunks(events, settings), settings, tally), tally, console)
        if not events:
            play_late_labels(deployment, console)
    if not tally["scored"]:
        raise StreamNBError(
            f'No usable event had a label in "{settings.event.label}", so there was nothing to learn.',
            "`streamnb replay FILE` says what is wrong with each event.",
        )
    right = tally["right"] / tally["scored"]
    console.print(f"\n{tally['predicted']:,} predictions, {right:.1%} right over all, from a standing start.")
    if tally["unusable"]:
        console.print(f"{tally['unusable']:,} of the events could not be used; `streamnb replay` says why.")
    if not events:
        console.print("Try your own events: streamnb demo --events FILE")


def _settings_for(events: Path, config: Path | None) -> "Settings":
    """The user's settings, or else those that `streamnb init` would propose."""
    import tomllib

    from streamnb.init.dry_run import DryRun
    from streamnb.init.places import find_places
    from streamnb.init.proposal import propose
    from streamnb.init.sample import take_sample
    from streamnb.settings.events import RegistrySettings
    from streamnb.settings.load import DEFAULT_PATH, Settings, load_settings
    from streamnb.wire.decode.registry import Registry

    if config or DEFAULT_PATH.exists():
        return load_settings(config)
    sample = take_sample(_chunks(events, None), Registry(RegistrySettings()), [])
    if not sample.values:
        raise StreamNBError(f"Found no events in {events}.", "Give the demo labelled events, as JSON Lines or CSV.")
    name, places = str(events), find_places(sample, None)
    proposed = propose(name, places, {}, DryRun(name, sample, places, RegistrySettings()))
    return Settings.model_validate(tomllib.loads(proposed))


def _chunks(events: Path | None, settings: "Settings | None") -> Iterator["FileChunk"]:
    import numpy as np
    import orjson

    from streamnb.demo.tickets import tickets
    from streamnb.files.formats import read_chunks
    from streamnb.files.lines import FileChunk, open_source
    from streamnb.records import Column, Records

    if events:
        with open_source(events) as source:
            yield from read_chunks(source, settings, table_options(None, None))
    else:
        values, nulls = Column.of([*map(orjson.dumps, tickets(SAMPLE_EVENTS))]), Column.nulls(SAMPLE_EVENTS)
        yield FileChunk(Records("tickets", 0, np.arange(SAMPLE_EVENTS), nulls.starts, nulls, values, nulls), None, {})
