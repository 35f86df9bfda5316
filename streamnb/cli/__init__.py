"""The `streamnb` command. Each module here is one command, and imports what is heavy inside its function."""

import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from streamnb.errors import StreamNBError

# In the order that --help lists them. Module cli/NAME.py has a function NAME, or a typer.Typer called NAME.
COMMANDS: list[str] = [
    "run",
    "join",
    "demo",
    "replay",
    "init",
    "check",
    "inspect",
    "snapshots",
]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and end with SystemExit."""
    sys.path.append(str(Path.cwd()))  # for custom extractors; last, so that a stray file shadows no library
    try:
        try:
            _application()(args=arguments, prog_name="streamnb")  # typer ends quietly when a pipe closes
        except StreamNBError as error:
            print(error, file=sys.stderr)
            sys.exit(error.exit_status)
    except SystemExit as end:
        if arguments is None and threading.active_count() > 1:
            _exit_at_once(int(end.code or 0))
        raise


def _exit_at_once(status: int) -> None:
    """A thread that was left behind, as in a slow snapshot, aborts the process if it wakes while Python shuts down."""
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def _application() -> typer.Typer:
    # Rich's help takes longer to import than all the rest, and its tracebacks can show secrets.
    application = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    application.callback()(_streamnb)
    for name in COMMANDS:
        command = getattr(import_module(f"streamnb.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            application.add_typer(command, name=name)
        else:
            application.command(name)(command)
    return application


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"streamnb {version('streamnb')}")
        raise typer.Exit


def _streamnb(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A Kafka worker that learns while it serves."""
