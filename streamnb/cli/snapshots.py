"""`streamnb snapshots`: list the stored models, and return to an earlier one."""

import json
import re
from typing import TYPE_CHECKING, Annotated

import typer

from streamnb.cli.options import Config, prepare
from streamnb.errors import SettingsError, StreamNBError

if TYPE_CHECKING:
    from streamnb.settings.load import Settings
    from streamnb.snapshots.progress import Skip
    from streamnb.snapshots.rollback import Rollback

snapshots = typer.Typer(help="Look after the stored models.", no_args_is_help=True)


@snapshots.command("list")
def list_snapshots(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with each file's name.")] = False,
    config: Config = None,
) -> None:
    """List the snapshots, newest first."""
    settings = prepare(config)
    from rich.console import Console
    from rich.filesize import decimal
    from rich.table import Column, Table

    from streamnb.snapshots.catalog import Catalog
    from streamnb.snapshots.history import no_snapshot
    from streamnb.snapshots.recovery import visible

    catalog, entries = visible(Catalog.of(settings), settings)
    if as_json:
        keys = "id", "generation", "time", "learned", "size", "writer", "name"
        rows = [{key: getattr(entry, key) for key in keys} for entry in entries]
        print(json.dumps(rows, indent=2, default=lambda time: time.isoformat()))
    elif not entries:
        typer.echo(no_snapshot(catalog, settings), err=True)
    else:
        figures = [Column(title, justify="right") for title in ("Learned", "Size")]
        table = Table(Column("Snapshot", no_wrap=True), "Stored (UTC)", *figures, "By", box=None, pad_edge=False)
        for entry in entries:
            table.add_row(entry.id, f"{entry.time:%F %T}", f"{entry.learned:,}", decimal(entry.size), entry.writer)
        Console(markup=False, emoji=False, highlight=False).print(table)


@snapshots.command()
def rollback(
    to: Annotated[
        str | None,
        typer.Option(
            metavar="SNAPSHOT",
            help='An id from `snapshots list`, or "start" for an empty model. [default: the newest from before --skip]',
        ),
    ] = None,
    skip: Annotated[
        list[str] | None,
        typer.Option(metavar="TOPIC:PARTITION:FIRST-LAST", help="Offsets never to learn, both ends included. Repeats."),
    ] = None,
    forget_skips: Annotated[
        bool, typer.Option("--forget-skips", help="Learn again what earlier rollbacks skipped.")
    ] = False,
    accept_gap: Annotated[
        bool, typer.Option("--accept-gap", help="Do not check that the labelled topics can teach the rest again.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")] = False,
    config: Config = None,
) -> None:
    """Return to an earlier model, and go on without a range of bad labels.

    Running workers follow within seconds, and read the labelled topics again from that model's offsets.
    """
    if not (to or skip or forget_skips):
        raise SettingsError(
            "There is nothing to roll back to.",
            "Name the bad labels with --skip TOPIC:PARTITION:FIRST-LAST, or a snapshot with --to.",
        )
    settings = prepare(config)
    from streamnb.snapshots.rollback import plan_rollback, roll_back

    plan = plan_rollback(settings, to, [_parse_skip(text) for text in skip or ()], forget_skips=forget_skips)
    if not accept_gap:
        _refuse_gaps(settings, plan)
    if dry_run:
        print(f"Would roll back to {plan.origin}.")
    else:
        print(f"Rolled back to {plan.origin}. It is now snapshot {roll_back(settings, plan).id}.")
    skipped = ", ".join(map(str, plan.snapshot.generation.skipped))
    print(f"Workers learn the later labels again, {f'except {skipped}' if skipped else 'and skip none'}.")


@snapshots.command()
def forget(
    tenant: Annotated[str, typer.Option(metavar="NAME", help="A value of [event] tenant.")],
    undo: Annotated[bool, typer.Option("--undo", help="Learn this tenant's labels again, from now on.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Even if the newest snapshot has no such tenant.")] = False,
    config: Config = None,
) -> None:
    """Remove a tenant, and never learn its labels again, even in a rebuild.

    Running workers follow within seconds.
    """
    settings = prepare(config)
    from streamnb.snapshots.forgetting import plan_forgetting
    from streamnb.snapshots.rollback import roll_back

    entry = roll_back(settings, plan_forgetting(settings, tenant.strip(), undo=undo, is_sure=force))
    if undo:
        print(f"From snapshot {entry.id} on, the tenant's labels are learned. A recount would learn its old ones too.")
    else:
        print(f"Snapshot {entry.id} is without the tenant. Older ones still hold it, until they are deleted.")


def _refuse_gaps(settings: "Settings", plan: "Rollback") -> None:
    """Every running worker would follow the rollback, meet the gap, and stop."""
    from streamnb.kafka.errors import Gap
    from streamnb.worker.checks import require_history

    if plan.drops_files:
        raise StreamNBError(
            "The model holds events from `streamnb replay --save`, which this rollback would lose.",
            "Run `streamnb replay --save` again instead, or add --accept-gap to go on without them.",
        )
    if settings.kafka and settings.kafka.labelled:
        try:
            require_history(settings.kafka, plan.snapshot.progress, plan.snapshot.generation)
        except Gap as gap:
            raise Gap(
                f"Workers could not go on from {plan.origin}. {gap.problem}",
                "Choose a later snapshot, or add --accept-gap both here and to `streamnb run`.",
            ) from None


def _parse_skip(text: str) -> "Skip":
    from streamnb.snapshots.progress import Skip

    match = re.fullmatch(r"([\w.-]+):(\d{1,9}):(\d{1,18})(?:-(\d{1,18}))?", text.strip())
    if not match or int(match[4] or match[3]) < int(match[3]):
        raise SettingsError(
            f"--skip {text!r} is not a range of offsets.",
            "Write the topic, the partition, and the first and last offsets, as in messages.labelled:0:1200-1350.",
        )
    return Skip(match[1], int(match[2]), int(match[3]), int(match[4] or match[3]))
