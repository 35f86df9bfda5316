"""Settings in the working folder, with the snapshots that their worker has left."""

from pathlib import Path

from streamnb.settings.load import load_settings
from tests.snapshots.replica import store_at

SETTINGS = """
[kafka]
brokers = ["127.0.0.1:1"]
group = "filter"
labelled = ["labels"]
predictions = "predictions"

[fields]
text = "text"
total = { kind = "number", edges = [10, 100] }
"""


def stored_at(*offsets):
    Path("streamnb.toml").write_text(SETTINGS)
    settings = load_settings(None)
    store_at(settings, *offsets)
    return settings
