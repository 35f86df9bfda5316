"""What commands share: the -c option, files of events, and the first steps of a command that runs the model."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from streamnb.errors import SettingsError

if TYPE_CHECKING:
    from streamnb.files.tables import TableOptions
    from streamnb.settings.load import Settings

# A command declares `config: Config = None`.
Config = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE", help="The settings file. [default: streamnb.toml]")
]
Delimiter = Annotated[
    Literal[",", ";", "|", "tab"] | None,
    typer.Option(metavar="MARK", help="""What separates a table's cells, if it is misjudged: "," ";" "|" or tab."""),
]
Decimal = Annotated[
    Literal[".", ","] | None,
    typer.Option(metavar="MARK", help="""A table's decimal mark, if its cells do not show it: "." or ","."""),
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The files' encoding, such as cp1252 or utf-16. [default: UTF-8]")
]
EVENTS_FILE = typer.Argument(
    metavar="FILE",
    help="JSON Lines, CSV or TSV, plain or gzip; - is standard input.",
    exists=True,
    dir_okay=False,
    allow_dash=True,
)


def table_options(delimiter: Delimiter, decimal: Decimal, encoding: Encoding = None) -> "TableOptions":
    from streamnb.files.tables import TableOptions

    return TableOptions("\t" if delimiter == "tab" else delimiter, decimal, encoding)


def check_encoding(encoding: Encoding, topic: str | None) -> None:
    if encoding is None:
        return
    if topic:
        raise SettingsError("--encoding is for files; JSON on a topic is UTF-8.", "Leave out --encoding.")
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        remedy = "Give a name such as cp1252, latin-1, shift_jis, gb18030 or utf-16."
        raise SettingsError(f"--encoding {encoding!r} is not an encoding that Python knows.", remedy) from None


def prepare(config: Path | None) -> "Settings":
    """Load the settings, and only then what is heavy. Call this before importing the model."""
    from streamnb.settings.load import load_settings

    settings = load_settings(config)
    prepare_process()
    return settings


def prepare_process() -> None:
    """Keep logs off standard output, explain the pause when kernels are compiled, and calm the garbage collector."""
    import structlog

    from streamnb.cli.compiling import announce_compiling

    structlog.configure(
        processors=[structlog.dev.ConsoleRenderer(colors=False, pad_event_to=0)],
        wrapper_class=structlog.make_filtering_bound_logger("info"),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
    announce_compiling()
    # Events die by reference count, a chunk at a time. By default the collector would walk every chunk for nothing.
    gc.set_threshold(50_000)
