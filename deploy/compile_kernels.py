"""Fills numba's cache while the image is built, by putting made-up events through every kernel.

It prints the name of any kernel that it did not reach. A container would compile that one when it first needs it.
"""

import pkgutil
from importlib import import_module

import numpy as np
from numba.core.dispatcher import Dispatcher

import streamnb
from streamnb.features.sources import DictEvents
from streamnb.model.batch import Batch
from streamnb.model.model import Model
from streamnb.records import Column
from streamnb.service.warm_up import warm_up
from streamnb.settings.load import Settings
from streamnb.wire.decode.headers import header

FIELDS = {"text": "text", "size": {"kind": "category", "values": ["s", "l"]}, "total": "number", "weight": "number"}
DAY = 86400.0


def exercise(method: str) -> None:
    """What the worker's own warm-up leaves out: decay, a full memory, saving, loading and inspecting."""
    spec = {"method": method, "half_life": "1d", "memory": "8MiB"}
    settings = Settings.model_validate({"fields": FIELDS, "model": spec, "output": {"explain": 3}})
    warm_up(settings)
    model, numbers = Model(settings.fields, settings.model), range(3000)
    texts = [" ".join(f"w{n % 2 if k < 70 else n}x{k}" for k in range(90)) for n in numbers]
    events = [{"text": texts[n], "size": "sl"[n % 2], "total": n % 7, "weight": n % 11} for n in numbers]
    for day in (0, 1000):
        model.process(Batch(DictEvents(events), [n % 2 for n in numbers], times=np.full(len(events), day * DAY)))
        model.process(Batch(DictEvents(events[:2])), explain=3)
    Model.restore(model.state()).summary()


def kernels_not_reached() -> set[str]:
    modules = [
        each.name for each in pkgutil.walk_packages(streamnb.__path__, "streamnb.") if "__main__" not in each.name
    ]
    return {
        f"{each.__module__}.{each.__name__}"
        for module in modules
        for each in vars(import_module(module)).values()
        if isinstance(each, Dispatcher) and each.stats.cache_path and not each.signatures
    }


if __name__ == "__main__":
    exercise("weighted")
    exercise("textbook")
    header(Column.nulls(1), "label")
    for name in sorted(kernels_not_reached()):
        print(name)
