"""What the long-running commands share: the platform check, logging, signals, and the monitoring server."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from streamnb.monitoring.metrics import CurrentEngine
    from streamnb.monitoring.role import Command
    from streamnb.runtime.lifecycle import Lifecycle
    from streamnb.settings.load import Settings


def refuse_windows(command: str) -> None:
    """Call this first. A replica needs POSIX file locks and signals, and without them even importing it fails."""
    if sys.platform == "win32":
        typer.echo(f"`streamnb {command}` does not run on Windows. Use Linux, as in WSL or a container.", err=True)
        raise typer.Exit(1)


def serve(
    command: "Command",
    settings: "Settings",
    lifecycle: "Lifecycle",
    run: Callable[[], None],
    engine: "CurrentEngine" = lambda: None,
) -> None:
    """Call `run`, which must return once SIGTERM or SIGINT has stopped the lifecycle."""
    from streamnb.monitoring.logs import configure_logging
    from streamnb.monitoring.role import Role
    from streamnb.monitoring.server import serving

    configure_logging(settings.monitoring)
    lifecycle.stop_on_signals()
    with serving(settings.monitoring, lifecycle.stats, engine, Role.of(command, settings)):
        run()
