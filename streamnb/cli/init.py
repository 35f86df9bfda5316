"""`streamnb init`: looks at sample events, and prints settings that fit them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamnb.cli.options import (
    EVENTS_FILE,
    Config,
    Delimiter,
    Encoding,
    check_encoding,
    prepare_process,
    table_options,
)
from streamnb.errors import SettingsError, StreamNBError

if TYPE_CHECKING:
    from streamnb.init.places import Setting
    from streamnb.settings.kafka import KafkaSettings

TOPIC_SAMPLE = 5000


def init(
    file: Annotated[Path | None, EVENTS_FILE] = None,
    topic: Annotated[str | None, typer.Option(metavar="NAME", help="A topic of labelled events.")] = None,
    brokers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="[default: those of the settings, or localhost:9092]")
    ] = None,
    registry: Annotated[str | None, typer.Option(metavar="URL", help="A schema registry, for Avro.")] = None,
    label: Annotated[str | None, typer.Option(metavar="PLACE", help="Where the label is. [default: a guess]")] = None,
    config: Config = None,
    delimiter: Delimiter = None,
    encoding: Encoding = None,
) -> None:
    """Look at sample events, and print a streamnb.toml for them."""
    if (file is None) == (topic is None):
        raise SettingsError("init needs one source of sample events.", "Name a FILE, or a topic with --topic.")
    check_encoding(encoding, topic)
    from streamnb.settings.events import RegistrySettings
    from streamnb.settings.load import read_table, validate

    # Settings that exist already say how to log in. A file needs none, so broken ones do not stand in its way.
    table = {name: keys for name, keys in read_table(config).items() if isinstance(keys, dict)} if topic else {}
    given = {**table.get("registry", {}), **({"url": registry} if registry else {})}
    schemas = validate(RegistrySettings, given, config, within=("registry",))
    kafka = _kafka(table.get("kafka", {}), topic, brokers, config) if topic else None
    prepare_process()

    from streamnb.files.formats import read_chunks
    from streamnb.files.lines import FileChunk, open_source, printable
    from streamnb.init.dry_run import DryRun
    from streamnb.init.places import HEADERS, Setting, find_places
    from streamnb.init.proposal import propose
    from streamnb.init.sample import take_sample
    from streamnb.wire.decode.registry import Registry

    headers = [*HEADERS, *([label.removeprefix("@header.")] if label else [])]
    if kafka and topic:
        from streamnb.kafka.sampling import sample_topic

        name, pieces = (
            f"topic {topic}",
            [FileChunk(each, None, {}) for each in sample_topic(kafka, topic, TOPIC_SAMPLE)],
        )
        sample = take_sample(pieces, Registry(schemas), headers)
    elif file:
        with open_source(file) as source:
            name, options = source.name, table_options(delimiter, None, encoding)
            sample = take_sample(read_chunks(source, None, options), Registry(schemas), [])
    if not sample.values:
        why = f" {sample.first_problem}" if sample.first_problem else ""
        raise StreamNBError(printable(f"Found no events in {name}.{why}"), "Give init some labelled events.")

    if sample.first_problem:
        print(printable(f"Some of {name} was passed over. {sample.first_problem}"), file=sys.stderr)
    places = find_places(sample, label)
    sections = {"kafka": _kafka_section(kafka)} if kafka else {}
    if schemas.url:
        login = "; its login is not repeated here" if schemas.password else ""
        sections["registry"] = [Setting("url", schemas.url, f"where the schemas came from{login}")]
    sys.stdout.buffer.write(propose(name, places, sections, DryRun(name, sample, places, schemas)).encode())
    sys.stdout.buffer.flush()


def _kafka(given: dict[str, object], topic: str, brokers: str | None, config: Path | None) -> "KafkaSettings":
    from streamnb.settings.kafka import KafkaSettings
    from streamnb.settings.load import validate

    table = {
        "brokers": brokers or given.get("brokers", "localhost:9092"),
        "client": given.get("client", {}),
        "group": given.get("group", f"streamnb-{topic[:150]}"),
        "labelled": [topic],
        "predictions": f"{topic[:200]}.predictions",
    }
    return validate(KafkaSettings, table, config, within=("kafka",))


def _kafka_section(kafka: "KafkaSettings") -> list["Setting"]:
    from streamnb.init.places import Setting

    return [
        Setting("brokers", list(kafka.brokers), "add your [kafka.client] again" if kafka.client else "as sampled"),
        Setting("group", kafka.group, "replicas that share it share the work"),
        Setting("labelled", list(kafka.labelled), "events with a label are learned"),
        Setting("unlabelled", list(kafka.labelled), "events without one are predicted; or name another topic"),
        Setting("predictions", kafka.predictions, "`streamnb check --create-topics` makes it"),
    ]
