"""`streamnb run`: the worker."""

from typing import Annotated

import typer

from streamnb.cli.options import Config, prepare
from streamnb.cli.serving import refuse_windows, serve

REBUILD = "Count the labelled topics again from their start, unless that was already done for these settings."
ACCEPT_GAP = "Go on although events have expired unread, or a labelled topic was created again."


def run(
    config: Config = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help=REBUILD)] = False,
    accept_gap: Annotated[bool, typer.Option("--accept-gap", help=ACCEPT_GAP)] = False,
) -> None:
    """Learn, predict and snapshot until SIGTERM or SIGINT."""
    refuse_windows("run")
    settings = prepare(config)

    from streamnb.runtime.lifecycle import Lifecycle
    from streamnb.worker.worker import Worker

    lifecycle = Lifecycle()
    worker = Worker(settings, lifecycle, rebuild=rebuild, accept_gap=accept_gap)
    serve("run", settings, lifecycle, worker.run, lambda: worker.engine)
