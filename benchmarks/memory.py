"""Whether memory stays flat, and accuracy holds, when millions of words arrive that will never be seen again."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from typing import NamedTuple

import psutil

from benchmarks.plan import Plan
from benchmarks.report import Table, at_most, mebibytes
from benchmarks.streams import Event, Stream, labels
from streamnb import Classifier

TOKENS = 20_000_000
MEMORY = "128MiB"
MIXES = {"appended": 1, "spread": 50}  # how many times each message is learned
MOMENTS = 10
TOKENS_A_CALL = 20_000
TARGET = 0.5  # points of accuracy
LETTERS = str.maketrans("0123456789", "ghjkmnpqvw")
METHOD = f"""\
A new process learns the first 72% of sms with `memory = "{MEMORY}"`, and distinct tokens mixed in: all appended to
those messages, or spread over 50 repeats of them under new ids. Accuracy is on the rest of sms, left clean,
against a model that learned the same messages as often, with no flood. Resident memory is in MiB: once the kernels are
loaded, then at its highest in each tenth of the flood."""


class Flooded(NamedTuple):
    accuracy: float
    resident: list[int]


def tables(plan: Plan) -> Iterator[Table]:
    table, tokens = Table("Memory under a flood of words", METHOD), plan.size(TOKENS)
    for mix in filter(plan.wants, MIXES):
        with ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=1) as pool:
            clean, flooded = pool.map(_learn, [plan.stream("sms")] * 2, [MIXES[mix]] * 2, [0, tokens])
        table.add(
            {"Mix": mix, "Tokens": f"{tokens:,}", "Resident": ", ".join(map(mebibytes, flooded.resident))}
            | {"Clean": f"{clean.accuracy:.2%}", "Flooded": f"{flooded.accuracy:.2%}"}
            | {"Fall": at_most((clean.accuracy - flooded.accuracy) * 100, TARGET, " points")}
        )
    yield table


def flood(messages: list[Event], repeats: int, tokens: int) -> Iterator[Event]:
    """The messages, so many times over, with the tokens shared out evenly among them."""
    count = len(messages) * repeats
    for number, message in zip(range(count), cycle(messages)):
        share = range(number * tokens // count, (number + 1) * tokens // count)
        # Multiplying by an odd number scatters the tokens and keeps them distinct.
        junk = " ".join([f"{token * 0x9E3779B1 % 2**32:08x}" for token in share]).translate(LETTERS)
        yield message | {"id": number, "text": f"{message['text']} {junk}"}


def _learn(stream: Stream, repeats: int, tokens: int) -> Flooded:
    rehearsal = Classifier(stream.fields, memory=MEMORY)
    rehearsal.learn_many(stream.history[:100])
    rehearsal.predict_many(stream.history[:100])
    del rehearsal

    classifier, process, count = (
        Classifier(stream.fields, memory=MEMORY),
        psutil.Process(),
        len(stream.history) * repeats,
    )
    resident = [process.memory_info().rss] + [0] * MOMENTS
    events, size = flood(stream.history, repeats, tokens), min(max(count * TOKENS_A_CALL // (tokens + 1), 1), 200)
    for done in range(0, count, size):
        classifier.learn_many(islice(events, size))
        moment = 1 + done * MOMENTS // count
        resident[moment] = max(resident[moment], process.memory_info().rss)
    answers = classifier.predict_many(stream.held_back).labels
    resident[-1] = max(resident[-1], process.memory_info().rss)  # the first prediction fits the weights
    return Flooded(sum(map(str.__eq__, labels(stream.held_back), map(str, answers))) / len(answers), resident)
