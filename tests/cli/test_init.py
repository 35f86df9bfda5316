# ruff: noqa: F811
import csv
import json
import random
import tomllib
from pathlib import Path

import pytest

from streamnb.files.inference import sample
from streamnb.files.inference.fields import infer_fields
from streamnb.files.inference.places import HEADERS, find_places
from streamnb.files.lines import Piece
from streamnb.settings.events import RegistrySettings
from streamnb.wire.registry import Registry
from tests.cli.running import streamnb, write_events  # noqa: F401
from tests.wire.making import make_records

FIELDS = {"subject": "text", "total": "number", "country": "category", "zip": "category", "new": "category"}


def orders(count=200):
    rng = random.Random(1)
    for number in range(count):
        fraud = rng.random() < 0.3
        yield {
            "order_id": f"o-{rng.getrandbits(40):x}",
            "row": number,
            "created_at": f"2024-05-{1 + number // 10:02}T10:00:00Z",
            "seen": 1_714_521_600_000 + rng.randrange(10**9),
            "session": f"{rng.getrandbits(64):x}",
            "subject": " ".join(rng.choices(["gift", "card", "urgent"] if fraud else ["book", "card", "lamp"], k=6)),
            "total": round(rng.gauss(90 if fraud else 40, 30), 2),
            "country": rng.choice(["United States", "France", "Peru"]),
            "zip": rng.choice([10115, 75001, 94103]),
            "new": rng.random() < 0.5,
            "version": 3,
            "queue": "blocked" if fraud else rng.choice(["shipped", "packed"]),
            "chargeback": rng.randrange(1, 500) if fraud else None,
            "verdict": "fraud" if fraud else "fine",
        }


def initialised(streamnb, name, *arguments):
    """The proposed settings, once a replay has shown that they work as they are."""
    done = streamnb("init", name, *arguments)
    assert done.status == 0, done.err
    assert all("  # " in line for line in done.out.splitlines() if " = " in line and not line.startswith("#"))
    Path("streamnb.toml").write_text(done.out)
    replayed = streamnb("replay", name)
    assert (replayed.status, replayed.err.startswith("Learned 0")) == (0, False), replayed.err
    return tomllib.loads(done.out)


def test_evidence_is_kept_and_ids_times_and_giveaways_are_left_out(streamnb):
    settings = initialised(streamnb, write_events(orders()))
    assert settings == {"event": {"label": "verdict", "id": "order_id", "time": "created_at"}, "fields": FIELDS}
    assert "#   queue: its value gives the label away" in Path("streamnb.toml").read_text()


def test_a_spreadsheet_gets_the_same_settings(streamnb):
    with Path("orders.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, next(orders()), delimiter=";")
        file.write("Orders of May\n")
        writer.writeheader()
        writer.writerows({**order, "total": str(order["total"]).replace(".", ",")} for order in orders())
    assert initialised(streamnb, "orders.csv")["fields"] == FIELDS


@pytest.mark.parametrize(
    ("root", "wrap"),
    [
        ("payload", lambda order: {"schema": {}, "payload": order}),
        ("payload.after", lambda order: {"schema": {}, "payload": {"op": "c", "before": None, "after": order}}),
        ("after", lambda order: {"op": "cd"[order["row"] % 9 == 0], "after": order if order["row"] % 9 else None}),
        ("after", lambda order: {"op": "u", "before": None, "after": order}),
        ("data", lambda order: {"specversion": "1.0", "id": "e", "type": "order", "data": order}),
        ("body", lambda order: {"id": 1, "body": json.dumps(order)}),
    ],
)
def test_the_envelope_is_found(streamnb, root, wrap):
    settings = initialised(streamnb, write_events(map(wrap, orders())))
    assert (settings["event"]["root"], settings["fields"]) == (root, FIELDS)


def test_the_label_and_id_are_found_in_headers():
    events = list(orders())
    headers = [
        [("label", event.pop("verdict").encode()), ("ce_id", event.pop("order_id").encode())] for event in events
    ]
    taken = sample.take_sample(
        [Piece(make_records(events, headers=headers), None, {})], Registry(RegistrySettings()), HEADERS
    )
    found = {key: value for key, value, _ in find_places(taken, None).settings}
    assert (found["label"], found["id"]) == ("@header.label", "@header.ce_id")


def test_a_label_with_no_telling_name_is_guessed_or_can_be_named(streamnb):
    name = write_events({"country": o["country"], "total": o["total"], "risk": o["verdict"]} for o in orders())
    assert initialised(streamnb, name)["event"]["label"] == "risk"
    assert "a guess" in Path("streamnb.toml").read_text()
    assert initialised(streamnb, name, "--label", "Country")["fields"] == {"total": "number", "risk": "category"}


def test_placeholders_and_fields_that_come_with_the_label_are_recognised(streamnb):
    waiting = [{"total": order["total"], "label": "Pending"} for order in orders(40)]
    judged = [{"total": o["total"], "label": o["verdict"], "moderator": o["country"]} for o in orders()]
    settings = initialised(streamnb, write_events(judged + waiting))
    assert (settings["event"]["no_label"], settings["fields"]) == (["Pending"], {"total": "number"})


def test_a_file_sorted_by_label_is_sampled_throughout(streamnb, monkeypatch):
    monkeypatch.setattr(sample, "MOST_KEPT", 120)
    done = streamnb("init", write_events(sorted(orders(290), key=lambda order: order["verdict"])))
    assert tomllib.loads(done.out)["fields"] == FIELDS
    assert int(done.out.split()[2]) <= 120


def test_awkward_names_and_labels_stay_text(streamnb):
    names = ['a "b"\n[model]', "dotted.name", "é\x7f\\"]
    events = [{**dict.fromkeys(names, o["total"]), "label": o["verdict"] + "\n[x]", "no\nuse": 1} for o in orders()]
    assert initialised(streamnb, write_events(events)) == {
        "event": {"label": "label"},
        "fields": dict.fromkeys(names, "number"),
    }


def test_one_dirty_cell_does_not_make_a_category_of_numbers():
    events = [{"total": total, "label": "a"} for total in ("1.5", "2", "#REF!", "40", "7.25")]
    assert infer_fields(events) == {"total": "number"}


def test_kinds_follow_the_values():
    rng = random.Random(2)
    events = [
        {
            "review": "".join(rng.choices("送餐很快味道不错太慢了", k=12)),
            "order": {"tags": rng.sample("abc", 2), "weight": str(rng.random()), "lines": [{"sku": 1}]},
            "branch": f"{rng.randrange(20):03}",
            "price": f"${rng.uniform(1, 99):.2f}",
            "paid_at": 45_000 + rng.random(),
            "merchant_id": rng.randrange(3),
            "customer_id": rng.randrange(10**6),
            "label": rng.choice("ab"),
        }
        for _ in range(100)
    ]
    kinds = {"review": "text", "order.tags": "category", "order.weight": "number"}
    assert infer_fields(events) == kinds | {"branch": "category", "merchant_id": "category"}


@pytest.mark.parametrize(
    ("events", "arguments", "status", "words"),
    [
        ([], [], 1, "Found no events"),
        (["{oops"], [], 1, "not JSON"),
        ([{"text": "hello there"}], [], 2, "--label"),
        ([{"text": "hello", "label": "a"}], ["--label", "verdict"], 2, '"text", "label"'),
        ([{"id": 1, "label": "a"}], [], 1, "nothing to learn from"),
        ([], ["--topic", "t"], 2, "one source"),
    ],
)
def test_what_cannot_be_inferred_is_explained(streamnb, events, arguments, status, words):
    done = streamnb("init", write_events(events), *arguments)
    assert (done.status, done.out, words in done.err) == (status, "", True)
