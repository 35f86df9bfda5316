import bz2
import csv
import json
import lzma
import random
import tomllib
from pathlib import Path

import pytest

from streamnb.files.lines import FileChunk
from streamnb.init import sample
from streamnb.init.columns import columns_of
from streamnb.init.fields import choose_fields
from streamnb.init.places import HEADERS, find_places
from streamnb.settings.events import RegistrySettings
from streamnb.wire.decode.registry import Registry
from tests.cli.running import write_events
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


def infer_fields(events):
    columns = columns_of(events)
    labels = columns.pop("label").texts if "label" in columns else {}
    return {name: kind for name, kind, _ in choose_fields(columns.values(), labels, range(len(events))) if kind}


def write_table(rows):
    with Path("events.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return "events.csv"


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
        [FileChunk(make_records(events, headers=headers), None, {})], Registry(RegistrySettings()), HEADERS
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
    monkeypatch.setattr(sample, "MAX_KEPT", 120)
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


@pytest.mark.parametrize("names", [["verdict", "subject"], ["order_id", "total", "zip", "country", "verdict"]])
def test_a_table_with_no_header_is_refused_and_its_first_event_not_taken_for_one(streamnb, names):
    done = streamnb("init", write_table([order[name] for name in names] for order in orders()))
    assert (done.status, done.out) == (1, "")
    assert "Add a first row that names the columns." in done.err


@pytest.mark.parametrize(
    "header",
    [
        ["0", "1", "2"],
        ["note", "2024", "label"],
        ["note", "total", "fraud"],
        ["What did you buy?", "What did you pay?", "Was it a fraud?"],
    ],
)
def test_numbers_questions_and_a_class_may_name_columns(streamnb, header):
    rows = [[order["subject"], order["total"], order["verdict"]] for order in orders()]
    assert list(initialised(streamnb, write_table([header, *rows]))["fields"]) == header[:2]


def test_a_column_of_json_is_reached_by_dots_since_a_table_has_no_envelope(streamnb):
    rows = [[order["order_id"], json.dumps(order)] for order in orders()]
    settings = initialised(streamnb, write_table([["id", "payload"], *rows]))
    assert settings["event"]["label"] == "payload.verdict"
    assert settings["fields"] == {f"payload.{name}": kind for name, kind in FIELDS.items()}


def test_numbers_as_spreadsheets_write_them_are_proposed_only_for_a_table(streamnb):
    names = ["subject", "grouped", "gappy", "verdict"]
    rows = [
        [
            order["subject"],
            f"{order['total'] * 99:,.2f}",
            ["NA", "#N/A", "\\N", order["total"]][at % 4],
            order["verdict"],
        ]
        for at, order in enumerate(orders())
    ]
    assert list(initialised(streamnb, write_table([names, *rows]))["fields"]) == names[:3]
    events = write_events(dict(zip(names, row, strict=True)) for row in rows)
    assert list(initialised(streamnb, events)["fields"]) == names[:1]


def test_a_list_of_sentences_is_text_and_a_list_of_measurements_a_vector():
    events = [{"posts": [each["subject"]], "vector": [each["total"], 0.5], "zips": [each["zip"]]} for each in orders()]
    assert infer_fields(events) == {"posts": "text", "vector": "vector", "zips": "category"}


def test_init_says_when_it_could_not_read_every_row(streamnb):
    rows = "".join(f"{order['subject']} {',extra' * order['new']},{order['verdict']}\n" for order in orders())
    Path("events.csv").write_text("text,label\n" + rows)
    done = streamnb("init", "events.csv")
    assert (done.status, "passed over. The row has 3 cells" in done.err) == (0, True)


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_another_compression_than_gzip_is_named(streamnb, compress):
    Path("events").write_bytes(compress(Path(write_events(orders())).read_bytes()))
    assert "compressed with zstd, bzip2 or xz" in streamnb("init", "events").err


@pytest.mark.parametrize("answer", [lambda label: label, lambda label: {"label": label, "confidence": 0.9}])
def test_the_answer_that_an_event_was_given_is_neither_its_label_nor_a_field(streamnb, answer):
    events = [{"prediction": answer(event["verdict"])} | event for event in orders()]
    Path("streamnb.toml").write_text(streamnb("init", write_events(events)).out)
    settings = tomllib.loads(Path("streamnb.toml").read_text())
    assert (settings["event"]["label"], settings["event"]["prediction"]) == ("verdict", "prediction")
    assert (settings["fields"].keys(), streamnb("replay", "events.jsonl").status) == (FIELDS.keys(), 0)


def payments(count=1500):
    """A few shops are crooked. A till says nothing, and each payment has a receipt of its own."""
    rng = random.Random(0)
    for number in range(count):
        shop = rng.randrange(200)
        label = "fraud" if rng.random() < (0.8 if shop % 10 == 0 else 0.03) else "ok"
        yield {
            "shop_id": shop,
            "till_id": rng.randrange(200),
            "receipt_id": f"r{number}",
            "total": rng.uniform(1, 99),
            "label": label,
        }


@pytest.mark.parametrize("order", [list, lambda events: sorted(events, key=lambda event: event["label"])])
def test_an_identifier_is_kept_if_it_helps_on_the_sample(order):
    assert infer_fields(order(payments())) == {"shop_id": "category", "total": "number"}


def test_a_vector_in_a_tables_cell_is_recognised_and_works(streamnb):
    rows = [[json.dumps([each["total"] / 7, 0.5, -1.25]), each["verdict"]] for each in orders()]
    assert initialised(streamnb, write_table([["embedding", "label"], *rows]))["fields"] == {"embedding": "vector"}


def test_embed_is_suggested_only_where_labels_are_few(streamnb):
    def proposal(count):
        return streamnb(
            "init", write_events({"subject": each["subject"], "label": each["verdict"]} for each in orders(count))
        ).out

    assert 'subject = { kind = "text", embed = "Xenova/all-MiniLM-L6-v2" }' in proposal(40)
    assert "embed" not in proposal(400)
