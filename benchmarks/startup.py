"""How long someone waits for the first answer."""

from collections.abc import Iterator
from statistics import median

from benchmarks.clock import command
from benchmarks.plan import Plan
from benchmarks.replay import Replay
from benchmarks.report import Table, at_most

METHOD = """\
Seconds by the clock, from starting the command to its end, with the kernels already compiled: the median of three.
`replay` learns the first 72% of sms and predicts one event."""


def tables(plan: Plan) -> Iterator[Table]:
    table = Table("Start-up", METHOD)
    for row, dialects, target in [("--help", 0, 0.3), ("replay", 1, 3), ("replay, ten times the history", 10, 3)]:
        if plan.wants(row):
            replay = Replay(plan.stream("sms").in_dialects(dialects), "jsonl", plan.scratch)
            arguments = [*replay.learning(), replay.write(1)] if dialects else [row]
            seconds = median(command(*arguments, output=replay.output).wall for _ in range(3))
            table.add({"Command": row, "Time": at_most(seconds, target, " s")})
    yield table
