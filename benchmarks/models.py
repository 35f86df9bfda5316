"""What each model costs when one process holds thousands of small ones."""

import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil

from benchmarks.plan import Plan
from benchmarks.report import Table, mebibytes
from benchmarks.streams import Event, Stream
from streamnb import Classifier

MODELS = 10_000
# How many messages each model learns, and how many words of each.
ROWS = {"10 messages, cut to five words": (10, 5), "10 messages": (10, None), "100 messages": (100, None)}
METHOD = """\
A new process makes so many `Classifier`s. Each learns its own stretch of sms, and predicts one message. Memory is the
growth of the resident size. The first prediction, which fits the weights, is the median by the clock."""


def tables(plan: Plan) -> Iterator[Table]:
    table, models = Table("Many small models", METHOD), plan.size(MODELS)
    for row in filter(plan.wants, ROWS):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            growth, seconds = pool.submit(_measure, plan.stream("sms"), models, *ROWS[row]).result()
        table.add(
            {"Each learns": row, "Models": f"{models:,}", "MiB in all": mebibytes(growth)}
            | {"KiB each": f"{growth / models / 1024:,.0f}", "First prediction": f"{seconds * 1000:.1f} ms"}
        )
    yield table


def _measure(stream: Stream, models: int, messages: int, words: int | None) -> tuple[int, float]:
    events: list[Event] = [event | {"text": " ".join(event["text"].split()[:words])} for event in stream.history]
    classifiers, seconds, before = [], [], 0
    for number in range(models + 1):
        first = number * messages % (len(events) - messages)
        classifier = Classifier(stream.fields)
        classifier.learn_many(events[first : first + messages])
        began = time.perf_counter()
        classifier.predict(events[first + messages])
        seconds.append(time.perf_counter() - began)
        classifiers.append(classifier)
        before = before or psutil.Process().memory_info().rss  # the first model has loaded the kernels
    return psutil.Process().memory_info().rss - before, statistics.median(seconds)
