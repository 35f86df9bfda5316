"""The demo's last part: one ticket's label comes by id alone, and then changes, through `streamnb join`."""

import orjson
from rich.console import Console

from streamnb.demo.deployment import DemoDeployment

TICKET = {"id": "t-late", "text": "the printer arrived with a cracked lid", "channel": "email", "order_total": 140}


def play_late_labels(deployment: DemoDeployment, console: Console) -> None:
    console.print("\nA label may come late, by id alone, and change. `streamnb join` handles that:")
    console.print(f"  {TICKET['id']}: {TICKET['text']}")
    deployment.predict([orjson.dumps(TICKET)])
    for label in ("delivery", "repairs"):
        feedback = orjson.dumps({"id": TICKET["id"], "label": label})
        event = deployment.send_feedback(feedback)
        outcome = f"moved from {event['previous_label']} to" if "previous_label" in event else "learned as"
        console.print(f"  {feedback.decode():<36} {outcome} {event['label']}")
