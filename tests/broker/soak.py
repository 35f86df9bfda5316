"""The fault suite's long form: 3 brokers, 9 partitions, 3 workers, routes, and a seeded choice of faults.

python -m tests.broker.soak --seeds 1-20
"""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from streamnb.demo.tickets import TROUBLES
from tests.broker.cluster import Cluster
from tests.broker.deployment import Deployment
from tests.broker.faults import BROKER_SETTINGS, SETTINGS, Storm
from tests.broker.local import LocalKafka, missing_programs

# A killed broker's partitions have no leader until its session ends.
QUICK_FAILOVER = {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 500}
OUTPUT = {"output.include": "all", "output.headers": ["null"], "model.min_confidence": 0.9}  # so that some abstain


def seeds(text):
    ranges = (part.partition("-") for part in text.split(","))
    return [seed for first, _, last in ranges for seed in range(int(first), int(last or first) + 1)]


def soak(kafka, folder, seed, options):
    """One run. Returns the events sent."""
    cluster, began = Cluster(kafka.brokers), time.monotonic()
    tenants = {"event.tenant": "channel"} if options.tenants else {}
    deployment = Deployment(cluster, folder, partitions=9, settings=SETTINGS | OUTPUT | tenants)
    try:
        deployment.route(list(TROUBLES)[:2])
        storm = Storm(deployment, workers=3, seed=seed, rate=1500, kafka=kafka, transactions=options.transactions)
        chance, on_brokers = random.Random(seed), [name for name in storm.faults if name.startswith("broker")]
        others = [name for name in storm.faults if name not in on_brokers]
        names = [
            chance.choice(on_brokers),
            *chance.sample(others * (options.faults // len(others) + 1), options.faults - 1),
        ]
        chance.shuffle(names)
        storm.run(
            names, events=options.events, report=lambda name: print(f"  {time.monotonic() - began:4.0f} s  {name}")
        )
    finally:
        deployment.close()
    for topic in deployment.topics:
        cluster.delete(topic)
    return storm.traffic.sent


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=seeds, default=[1], help="such as 7, 1-20 or 1,4,9")
    parser.add_argument("--faults", type=int, default=10, help="in each run")
    parser.add_argument("--events", type=int, default=100_000, help="in each run, at least")
    parser.add_argument("--without-transactions", dest="transactions", action="store_false", help="expect a failure")
    parser.add_argument("--tenants", action="store_true", help="give each channel of the tickets a model of its own")
    options = parser.parse_args()
    if missing := missing_programs():
        parser.exit(1, f"Kafka needs Java 17 and Maven; install {' and '.join(missing)}.\n")
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the brokers and workers are ended too

    folder, failed = Path(tempfile.mkdtemp(prefix="streamnb-soak-")), []
    with LocalKafka(folder / "kafka", 3, settings=BROKER_SETTINGS | QUICK_FAILOVER) as kafka:
        for seed in options.seeds:
            print(f"Seed {seed}")
            began = time.monotonic()
            try:
                sent = soak(kafka, folder / f"seed-{seed}", seed, options)
            except Exception:
                traceback.print_exc()
                failed.append(seed)
            else:
                print(
                    f"  passed in {time.monotonic() - began:.0f} s: {sent:,} events, none lost, doubled or miscounted"
                )
    passed = len(options.seeds) - len(failed)
    print(f"{passed} of {len(options.seeds)} runs passed, through {passed * options.faults} faults.")
    if failed:
        sys.exit(f"Seeds {failed} failed. The workers' and brokers' logs are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
