"""Results as Markdown: tables, each figure beside its target, and the machine they were taken on."""

import os
import platform
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.plan import STREAMNB

NOT_RUN = "-"
LIBRARIES = ("streamnb", "numba", "confluent-kafka", "scikit-learn", "river", "vowpalwabbit", "lightgbm", "onnxruntime")


@dataclass
class Table:
    title: str
    method: str
    rows: list[dict[str, str]] = field(default_factory=list)

    def add(self, row: dict[str, str]) -> None:
        """Each row is shown on standard error as it comes, since a table can take minutes."""
        self.rows.append(row)
        print(f"{self.title}: {' | '.join(row.values())}", file=sys.stderr)

    def __str__(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        cells = [columns, ["---"] * len(columns), *([row.get(c, NOT_RUN) for c in columns] for row in self.rows)]
        lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in cells]
        return "\n".join([f"## {self.title}", "", self.method, "", *lines, ""])


def at_least(ratio: float, target: float) -> str:
    return _judged(f"{ratio:,.2f}x", f"at least {target:g}x", ratio >= target)


def at_most(figure: float, target: float, unit: str) -> str:
    return _judged(f"{figure:,.2f}{unit}", f"at most {target:g}{unit}", figure <= target)


def costs_against(costs: Mapping[str, float], targets: Mapping[str, float]) -> dict[str, str]:
    """Cells for streamnb's cost, then for each peer's with how many times streamnb's that is."""
    cells = {STREAMNB: microseconds(costs[STREAMNB])}
    for peer in filter(costs.__contains__, targets):
        cells |= {
            peer: microseconds(costs[peer]),
            f"Over {peer}": at_least(costs[peer] / costs[STREAMNB], targets[peer]),
        }
    return cells


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.2f}"


def mebibytes(size: float) -> str:
    return f"{size / 2**20:,.0f}"


def machine() -> str:
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpus.read_text()) if cpus.exists() else None
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}; "
        f"load average {psutil.getloadavg()[0]:.1f} at the start. Python {platform.python_version()}, {libraries}."
    )


def _judged(figure: str, target: str, met: bool) -> str:
    return f"{figure} ({target})" if met else f"**{figure} (missed: {target})**"
