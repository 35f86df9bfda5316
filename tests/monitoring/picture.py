"""Takes the picture of the status page for the docs, in about a minute: python -m tests.monitoring.picture

The engine and the model are real, and so is every figure. The tickets are made up, and arrive without a broker.
"""

import random
import time
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson
from streamnb.engine import Engine

from streamnb.monitoring.server import serving
from streamnb.records import Column, Records
from streamnb.settings.snapshots import SnapshotSettings
from streamnb.snapshots.keeper import Keeper
from streamnb.snapshots.progress import Progress
from streamnb.vitals import RecentDeadLetter, Vitals
from tests.monitoring.tickets import SETTINGS, tickets, watched_model
from tests.monitoring.visitors import ANY_PORT, chromium

PICTURE = Path(__file__).parents[2] / "docs/status-page.png"
SECONDS = 56
BAD = {9000: b'{"text": "my parcel', 24000: b'{"text": "refund", "amount": "a lot"}'}  # by offset


def records(first, events):
    offsets = np.arange(first, first + len(events))
    values = [BAD.get(offset) or orjson.dumps(event) for offset, event in zip(offsets, events, strict=True)]
    nulls = Column.nulls(len(events))
    return Records("tickets", 0, offsets, np.full(len(events), -1), nulls, Column.of(values), nulls)


def work(engine, keeper, vitals):
    stream, chance, offset = tickets(200_000), random.Random(0), 0
    while (elapsed := time.time() - vitals.started) < SECONDS:
        vitals.learned += engine.learn(records(0, list(islice(stream, chance.randint(2, 6)))), mixed=False).taught
        arrivals = records(offset, list(islice(stream, int(chance.gauss(90 + 30 * np.sin(elapsed / 6), 15)))))
        began = time.monotonic()
        answered = engine.answer(arrivals, labelled=False, unlabelled=True)
        vitals.latencies.append(time.monotonic() - began)
        vitals.predictions.update(answered.by_label)
        for problem, at in zip(answered.answers.problems, answered.answers.dead_letters.offsets, strict=True):
            vitals.dead_letters[problem.cause] += 1
            vitals.recent_dead_letters.append(
                RecentDeadLetter(time.time(), problem.cause, str(problem), f"tickets:0:{at}")
            )
        keeper.offer(engine.model, Progress({"tickets.labelled": {0: vitals.learned}}))
        offset += len(arrivals)
        time.sleep(0.1)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        settings = SETTINGS.model_copy(update={"snapshots": SnapshotSettings(location=folder, every="15s")})
        engine, vitals = Engine(settings, watched_model()), Vitals(waiting_for=None)
        keeper = Keeper(settings, "picture", vitals)
        keeper.restore()
        with serving(ANY_PORT, vitals, lambda: engine.model) as url:
            work(engine, keeper, vitals)
            chromium(url, f"--screenshot={PICTURE}", "--window-size=1280,1080", "--hide-scrollbars")
        keeper.close()
