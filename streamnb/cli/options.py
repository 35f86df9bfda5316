"""What commands share: the -c option, and the first steps of a command that runs the model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from streamnb.settings.load import Settings

# A command declares `config: Config = None`.
Config = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE", help="The settings file. [default: streamnb.toml]")
]


def prepare(config: Path | None) -> "Settings":
    """Load the settings, and only then what is heavy. Call this before importing the model."""
    from streamnb.settings.load import load_settings

    settings = load_settings(config)
    prepare_process()
    return settings


def prepare_process() -> None:
    """Keep logs off standard output, and explain the pause when kernels have to be compiled."""
    import structlog

    from streamnb.cli.compiling import announce_compiling

    structlog.configure(
        processors=[structlog.dev.ConsoleRenderer(colors=False, pad_event_to=0)],
        wrapper_class=structlog.make_filtering_bound_logger("info"),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
    announce_compiling()
