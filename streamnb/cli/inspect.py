"""`streamnb inspect`: what a stored model has learned, and how well it has done."""

import json
import re
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamnb.cli.options import Config, prepare, prepare_process
from streamnb.errors import StreamNBError

if TYPE_CHECKING:
    from rich.console import Console

    from streamnb.model.quality.figures import Quality
    from streamnb.snapshots.format import Snapshot

CLASSES_SHOWN = 30
QUALITY_TITLES = {
    "served": "Served quality, of the latest {:,} answers that have a label",
    "estimated": "Estimated quality, from {:,} events scored just before they were learned",
}


def inspect(
    snapshot: Annotated[
        str | None,
        typer.Argument(metavar="SNAPSHOT", help="A file, or an id from `snapshots list`. [default: the newest]"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every class.")] = False,
    top: Annotated[int, typer.Option(min=1, max=1000, help="Features to list for each class.")] = 8,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Show this tenant. [default: list them]")] = None,
    config: Config = None,
) -> None:
    """Show what the model has learned."""
    if snapshot is None or re.fullmatch(r"\d+-\d+", snapshot):
        name, found = _from_store(snapshot, config)
    else:
        name, found = _from_file(Path(snapshot))
    from streamnb.model.tenants.saved import has_tenants, one_tenant

    is_a_list = tenant is None and has_tenants(found.state)
    if tenant is not None:
        found = replace(found, state=one_tenant(found.state, tenant))
    report = _list_tenants(name, found) if is_a_list else _report(name, found, top)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        (_print_tenants if is_a_list else _print)(report)


def _from_file(path: Path) -> tuple[str, "Snapshot"]:
    prepare_process()
    from streamnb.snapshots.format import read

    try:
        return str(path), read(path)
    except OSError as error:
        raise StreamNBError(
            f"Cannot read {path}: {error.strerror or error}.",
            "Name a snapshot's file, or an id from `streamnb snapshots list`.",
        ) from None


def _from_store(wanted: str | None, config: Path | None) -> tuple[str, "Snapshot"]:
    settings = prepare(config)
    from streamnb.snapshots.catalog import Catalog
    from streamnb.snapshots.entries import current
    from streamnb.snapshots.history import no_snapshot
    from streamnb.snapshots.recovery import in_order_of_preference, visible

    catalog, entries = visible(Catalog.of(settings), settings)
    if not entries:
        raise no_snapshot(catalog, settings)

    candidates = in_order_of_preference(catalog, catalog.find(wanted) if wanted else current(entries), settings)
    for entry, snapshot in catalog.readable(candidates):
        return entry.id, snapshot
    raise StreamNBError(
        f"Snapshot {wanted or entries[0].id} is damaged.", "Name another from `streamnb snapshots list`."
    )


def _report(name: str, snapshot: "Snapshot", top: int) -> dict[str, Any]:
    from streamnb.model.model import Model

    # The settings inside the snapshot are used, so that one which `run` refuses can still be looked at.
    model = Model.restore(snapshot.state)
    summary = model.summary(top=top)
    return {
        "snapshot": name,
        "learned": summary.learned,
        "method": summary.method,
        "classes": summary.classes,
        "fields": summary.fields,
        "telling": {label: [each._asdict() for each in telling] for label, telling in summary.telling.items()},
        "quality": {basis: _quality(each) for basis, each in model.quality()._asdict().items()},
        "features": summary.features,
        "evicted": summary.evicted,
        "memory_bytes": summary.memory_bytes,
        "memory_limit": summary.memory_limit,
        **_position(snapshot),
    }


def _list_tenants(name: str, snapshot: "Snapshot") -> dict[str, Any]:
    from streamnb.model.tenants.saved import SavedTenants

    saved = SavedTenants.of(snapshot.state)
    figures = zip(saved.names, saved.figures[["learned", "features", "size"]].tolist(), strict=True)
    tenants = {
        tenant: {"learned": learned, "features": features, "memory_bytes": size}
        for tenant, (learned, features, size) in sorted(figures, key=lambda each: -each[1][0])
    }
    return {"snapshot": name, "learned": snapshot.state.meta["learned"], "tenants": tenants, **_position(snapshot)}


def _position(snapshot: "Snapshot") -> dict[str, Any]:
    skipped = [str(skip) for skip in snapshot.generation.skipped]
    return asdict(snapshot.progress) | {"generation": snapshot.generation.number, "skipped": skipped}


def _print_tenants(report: dict[str, Any]) -> None:
    from rich.console import Console

    from streamnb.cli.terminal import text_table

    console, tenants = Console(markup=False, emoji=False, highlight=False), report["tenants"]
    rows = [
        (tenant, f"{own['learned']:,}", f"{own['features']:,}", f"{own['memory_bytes'] / 2**20:,.2f}")
        for tenant, own in list(tenants.items())[:CLASSES_SHOWN]
    ]
    console.print(f"{len(tenants):,} tenants have learned {report['learned']:,} events. --tenant NAME shows one.", "")
    console.print(text_table(["Tenant", "Learned", "Features", "MiB"], rows))
    if len(tenants) > CLASSES_SHOWN:
        console.print(f"and {len(tenants) - CLASSES_SHOWN:,} smaller ones, which --json lists")


def _quality(quality: "Quality") -> dict[str, Any]:
    figures = {name: getattr(quality, name) for name in ("events", "accuracy", "log_loss", "abstentions")}
    classes = {label: each._asdict() for label, each in quality.classes.items()}
    return figures | {"classes": classes, "calibration": [each._asdict() for each in quality.calibration]}


def _print(report: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from streamnb.files.lines import printable

    console = Console(markup=False, emoji=False, highlight=False)
    memory = f"{report['memory_bytes'] / 2**20:,.1f} MiB of {report['memory_limit'] / 2**20:,.0f} MiB"
    facts = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
    facts.add_row("Snapshot", printable(report["snapshot"]))
    facts.add_row("Learned", f"{report['learned']:,} events in {len(report['classes']):,} classes, {report['method']}")
    facts.add_row("Memory", f"{memory}, {report['features']:,} features, {report['evicted']:,} evicted")
    for topic, partitions in report["offsets"].items():
        facts.add_row("Read up to", "  ".join(f"{topic}:{number}:{at}" for number, at in sorted(partitions.items())))
    if report["since"] is not None:
        facts.add_row("Reads from", datetime.fromtimestamp(report["since"], UTC).isoformat())
    if report["skipped"]:
        facts.add_row("Skips", "  ".join(report["skipped"]))

    fields = Table(Column("Field", overflow="fold"), Column("Weight", justify="right"), box=None, pad_edge=False)
    for field, weight in report["fields"].items():
        fields.add_row(printable(field), _weight(weight))

    counts = [Column(title, justify="right", no_wrap=True) for title in ("Events", "Share")]
    telling = Column("Most telling features", overflow="fold")
    classes = Table(Column("Class", overflow="fold"), *counts, telling, box=None, pad_edge=False)
    total = report["learned"] or 1
    for label, count in list(report["classes"].items())[:CLASSES_SHOWN]:
        spelling = "{field}={feature}" if len(report["fields"]) > 1 else "{feature}"
        features = ", ".join(spelling.format(**each) for each in report["telling"].get(label, []))
        classes.add_row(printable(label), f"{count:,.0f}", f"{count / total:.1%}", printable(features))

    console.print(facts, "", fields)
    if not all(report["fields"].values()):
        console.print("A weight can be measured once there are two classes, and the field's words or values recur.")
    console.print("", classes)
    if len(report["classes"]) > CLASSES_SHOWN:
        console.print(f"and {len(report['classes']) - CLASSES_SHOWN:,} more classes, which --json lists")
    for basis, title in QUALITY_TITLES.items():
        if report["quality"][basis]["events"]:
            _print_quality(console, report["quality"][basis], title)


def _weight(weight: float) -> str:
    """Zero means that nothing could be measured. Such a field still sways predictions, so 0.00 would mislead."""
    return "unknown" if not weight else "<0.01" if weight < 0.01 else f"{weight:.2f}"


def _print_quality(console: "Console", quality: dict[str, Any], title: str) -> None:
    """The classes with the most mistakes come first."""
    from streamnb.cli.terminal import decimal, percent, text_table

    overall = f"accuracy {percent(quality['accuracy'], 2)}, log loss {decimal(quality['log_loss'], 4)}"
    console.print("", f"{title.format(quality['events'])}: {overall}", sep="\n", soft_wrap=True)
    classes = sorted(quality["classes"].items(), key=lambda item: ((item[1]["recall"] or 0) - 1) * item[1]["events"])
    rows = [
        (label, percent(each["precision"]), f"{each['answers']:,}", percent(each["recall"]), f"{each['events']:,}")
        for label, each in classes[:CLASSES_SHOWN]
    ]
    console.print(text_table(["Class", "Precision", "Of answers", "Recall", "Of labels"], rows))
    if len(classes) > CLASSES_SHOWN:
        console.print(f"and {len(classes) - CLASSES_SHOWN:,} with fewer mistakes, which --json lists")
