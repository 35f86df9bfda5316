"""Seeded streams: stand-ins with the shape of the real ones, and the workloads for which there is no real one."""

import random
import string
from collections.abc import Callable
from functools import partial
from itertools import accumulate

from benchmarks.streams import Event, Stream

HAN = "".join(map(chr, range(0x4E00, 0x4E00 + 2500)))
TELLING_WORDS = 30  # of each class
TELLING_SHARE = 0.15  # of an event's words


def texts(name: str, *, events: int, classes: int, words: int, vocabulary: int, chinese: bool = False) -> Stream:
    """Words fall by Zipf's law, except for a few that lean to the event's class. `words` is the mean per event."""
    chance = random.Random(name)
    alphabet, lengths, space = (HAN, (1, 2), "") if chinese else (string.ascii_lowercase, (2, 7), " ")
    lexicon = ["".join(chance.choices(alphabet, k=chance.randint(*lengths))) for _ in range(vocabulary)]
    zipf = list(accumulate(1 / rank for rank in range(1, vocabulary + 1)))
    telling = [chance.sample(lexicon, TELLING_WORDS) for _ in range(classes)]

    def event(number: int) -> Event:
        label = chance.randrange(classes)
        common = chance.choices(lexicon, cum_weights=zipf, k=chance.randint(words // 2, words * 3 // 2))
        text = space.join(chance.choice(telling[label]) if chance.random() < TELLING_SHARE else w for w in common)
        return {"id": f"{name}-{number}", "text": text, "label": f"class-{label}"}

    return Stream({"text": "text"}, [event(number) for number in range(events)])


def table(name: str, *, events: int, numbers: int, categories: int) -> Stream:
    """Two classes, which shift each number and favour some values of each category. A few cells are missing."""
    chance = random.Random(name)
    shifts = {f"number_{n}": chance.random() for n in range(numbers)}
    values = [f"value-{n}" for n in range(12)]
    odds = {f"category_{n}": [[chance.random() for _ in values] for _ in range(2)] for n in range(categories)}

    def event(number: int) -> Event:
        label = int(chance.random() < 0.25)
        cells: Event = {column: round(chance.gauss(40 + 10 * shift * label, 10)) for column, shift in shifts.items()}
        cells |= {column: chance.choices(values, odds[column][label])[0] for column in odds if chance.random() > 0.01}
        return {"id": f"{name}-{number}", **cells, "label": f"class-{label}"}

    fields = dict.fromkeys(shifts, "number") | dict.fromkeys(odds, "category")
    return Stream(fields, [event(number) for number in range(events)])


STAND_INS: dict[str, Callable[[str], Stream]] = {
    "sms": partial(texts, events=5_600, classes=2, words=16, vocabulary=12_000),
    "banking77": partial(texts, events=13_000, classes=77, words=12, vocabulary=3_000),
    "waimai": partial(texts, events=12_000, classes=2, words=16, vocabulary=8_000, chinese=True),
    "adult": partial(table, events=32_000, numbers=6, categories=8),
}
GENERATED: dict[str, Callable[[str], Stream]] = {
    "long text": partial(texts, events=3_000, classes=4, words=400, vocabulary=50_000),
    "1,000 classes": partial(texts, events=30_000, classes=1_000, words=16, vocabulary=20_000),
}
