"""The demo's last act: one ticket's label comes by id alone, and then changes, through `streamnb join`."""

import orjson
from rich.console import Console

from streamnb.demo.deployment import DemoDeployment

TICKET = {"id": "t-late", "text": "the printer arrived with a cracked lid", "channel": "email", "order_total": 140}


def play_late_labels(stage: DemoDeployment, console: Console) -> None:
    console.print("\nA label may come late, by id alone, and change. `streamnb join` handles that:")
    console.print(f"  {TICKET['id']}: {TICKET['text']}")
    stage.ask([orjson.dumps(TICKET)])
    for label in ("delivery", "repairs"):
        verdict = orjson.dumps({"id": TICKET["id"], "label": label})
        event = stage.judge(verdict)
        outcome = f"moved from {event['previous_label']} to" if "previous_label" in event else "learned as"
        console.print(f"  {verdict.decode():<36} {outcome} {event['label']}")
