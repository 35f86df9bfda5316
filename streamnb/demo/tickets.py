"""The demo's stream: support tickets, made up from the templates below and so model-labelled."""

import random
from typing import Any

FIELDS = {"text": "text", "channel": "category", "order_total": "number"}

TROUBLES = {
    "billing": [
        "I was charged twice for the {}",
        "why is there a fee on my {} invoice",
        "please refund the {}",
        "my card was declined when paying for the {}",
        "the receipt for the {} shows the wrong tax",
        "the discount on the {} was not applied",
        "cancel the monthly payment for my {}",
        "the price of the {} went up without notice",
        "I need a VAT invoice for the {}",
        "money left my bank but the {} says unpaid",
        "the voucher would not cover the {}",
        "when is my {} credit due",
    ],
    "delivery": [
        "my {} has not arrived",
        "the courier left the {} with a stranger",
        "tracking for the {} has not moved in days",
        "can you send the {} to another address",
        "the parcel with my {} was soaked",
        "the driver never rang about the {}",
        "when will the {} be shipped",
        "the {} is stuck at customs",
        "only half of the {} order came",
        "the box was empty, no {}",
        "I missed the slot for the {}",
        "the depot has lost my {}",
    ],
    "account": [
        "I cannot log in to order the {}",
        "the password reset link has expired",
        "please change the email on my profile",
        "my code never comes by text",
        "someone else signed in and saved a {}",
        "delete my data and close the profile",
        "I am locked out after three tries",
        "the app keeps signing me out",
        "merge my two usernames",
        "stop the newsletters about the {}",
        "my wish list with the {} has vanished",
        "how do I turn on two-step sign in",
    ],
    "repairs": [
        "the {} will not switch on",
        "my {} makes a grinding noise",
        "a part snapped off the {}",
        "is the {} still under warranty",
        "the {} gets hot and smells of smoke",
        "the battery in the {} dies in an hour",
        "the {} leaks from the base",
        "the screen on the {} flickers",
        "where can I get a spare cable for the {}",
        "the {} stopped working after a week",
        "a button on the {} is jammed",
        "the {} shows an error light",
    ],
}
# How often each team is reached by chat, email and phone.
CHANNELS = {"billing": (2, 5, 3), "delivery": (5, 3, 2), "account": (6, 3, 1), "repairs": (2, 2, 6)}
PRICES = {"kettle": 35, "blender": 60, "headset": 80, "printer": 140, "heater": 55, "camera": 420, "vacuum": 190}
OPENINGS = ["", "", "Hello, ", "Hi there, ", "Second time asking: ", "Quick question, ", "Sorry to bother you but "]
CLOSINGS = ["", "", ".", ". Thanks!", ". Please help.", ", can someone look today?", ". Not happy."]


def tickets(count: int, seed: int = 0) -> list[dict[str, Any]]:
    """One in eight also mentions another team's trouble, so no model gets them all right."""
    chance, made = random.Random(seed), []
    for number in range(count):
        team, other = chance.sample(list(TROUBLES), 2)
        product = chance.choice(list(PRICES))
        troubles = [chance.choice(TROUBLES[each]).format(product) for each in (team, other)]
        said = " and ".join(troubles[: 2 if chance.random() < 1 / 8 else 1])
        made.append(
            {
                "id": f"t-{number}",
                "text": chance.choice(OPENINGS) + said + chance.choice(CLOSINGS),
                "channel": chance.choices(["chat", "email", "phone"], CHANNELS[team])[0],
                "order_total": None if team == "account" and chance.random() < 0.7 else PRICES[product],
                "label": team,
            }
        )
    return made
