"""`streamnb join`: labels that arrive late."""

from pathlib import Path
from typing import Annotated

import typer

from streamnb.cli.options import Config, prepare
from streamnb.cli.serving import refuse_windows, serve

ACCEPT_GAP = "Go on although events or labels have expired unread, or an internal topic or the offsets are gone."


def join(
    config: Config = None, accept_gap: Annotated[bool, typer.Option("--accept-gap", help=ACCEPT_GAP)] = False
) -> None:
    """Match labels that arrive late to their events, by id."""
    refuse_windows("join")
    settings = prepare(config)

    from streamnb.settings.join_checks import join_settings

    section = join_settings(settings)
    cache = (config.parent if config else Path()) / Path(section.cache).expanduser()
    settings = settings.model_copy(update={"join": section.model_copy(update={"cache": str(cache)})})

    from streamnb.join.service import JoinService
    from streamnb.runtime.lifecycle import Lifecycle

    lifecycle = Lifecycle()
    serve("join", settings, lifecycle, JoinService(settings, lifecycle, accept_gap=accept_gap).run)
