"""What goes into the `streamnb` fixture's command, and what comes of it."""

import json
from pathlib import Path
from typing import NamedTuple


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def answers(self):
        return [json.loads(line) for line in self.out.splitlines()]


def write_events(events, name="events.jsonl"):
    Path(name).write_text("".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in events))
    return name
