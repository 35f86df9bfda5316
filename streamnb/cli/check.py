"""`streamnb check`: tries all that the worker will need, and says what to fix."""

from typing import Annotated

import typer

from streamnb.cli.options import Config, prepare

COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


def check(
    config: Config = None,
    create_topics: Annotated[bool, typer.Option("--create-topics", help="Create the topics that are missing.")] = False,
) -> None:
    """Test the settings, brokers, topics, permissions and snapshots."""
    settings = prepare(config)

    from streamnb.files.lines import printable
    from streamnb.kafka.clients import client_options
    from streamnb.settings.join_checks import join_settings
    from streamnb.worker.checks import Checks

    if settings.kafka:
        client_options(settings.kafka)
    if settings.join:
        join_settings(settings)
    failed = False
    for status, subject, found, remedy in Checks(settings, create_topics=create_topics):
        failed |= status == "FAIL"
        line = printable(" ".join(f"{subject}: {found} {remedy}".split()))
        typer.echo(f"{typer.style(status.ljust(4), COLOURS[status])}  {line}")
    raise typer.Exit(int(failed))
