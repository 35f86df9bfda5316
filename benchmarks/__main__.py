"""Runs the benchmarks and prints their tables as Markdown. Progress goes to standard error.

python -m benchmarks --streams DIR                           everything
python -m benchmarks --quick                                 everything, small: shows that it works, not how fast
python -m benchmarks run --rows '^sms$' --peers scikit       one row, against one peer
"""

import argparse
import os
import signal
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.plan import Plan
from benchmarks.report import machine

SUITES = ("run", "latency", "replay", "calls", "join", "growth", "startup", "memory", "models", "bound")
SUITES += ("quality", "retrained", "embed", "tenants")


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default all")
    add("--streams", type=Path, metavar="DIR", help="real streams, as NAME.jsonl.gz beside NAME.toml")
    add("--rows", default="", metavar="REGEX", help="only the rows whose name matches")
    add("--peers", default="", metavar="REGEX", help="only the peers whose name matches")
    add("--quick", action="store_true", help="a tenth of the events")
    add("--events", type=int, help="this many events in each row, in place of its usual size")
    add("--seconds", type=float, default=Plan.seconds, help="CPU-seconds that a peer gets (default: %(default)s)")
    options = vars(parser.parse_args())
    suites = options.pop("suites") or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"there is no suite {min(unknown)}; choose from {', '.join(SUITES)}")
    if options["streams"] and not any(options["streams"].glob("*.jsonl.gz")):
        parser.error(f"{options['streams']} holds no NAME.jsonl.gz")

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start would compile every library's source
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that brokers and workers are stopped too
    with tempfile.TemporaryDirectory(prefix="streamnb-benchmarks-") as scratch:
        plan = Plan(Path(scratch), **options)
        print(f"# Benchmarks{' (quick)' if plan.quick else ''}\n\n{machine()}\n")
        if plan.stand_ins:
            print(f"These streams are synthetic stand-ins: {', '.join(plan.stand_ins)}.\n")
        for suite in suites:
            for table in import_module(f"benchmarks.{suite}").tables(plan):
                if table.rows:
                    print(table, flush=True)


if __name__ == "__main__":
    main()
