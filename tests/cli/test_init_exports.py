"""init on what other programs export: their dates, their wrappers and their encodings."""

import random
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from streamnb.demo.tickets import tickets
from tests.cli.running import write_events
from tests.cli.test_init import initialised, write_table

TICKETS = [(each["text"], each["label"]) for each in tickets(120)]
TEXT_ALONE = {"text": "text"}


def dated(form, days=60):
    chance = random.Random(0)
    moments = (datetime(2024, 3, 1) + timedelta(minutes=chance.randrange(days * 1440)) for _ in TICKETS)
    rows = [[text, form.format(moment), label] for (text, label), moment in zip(TICKETS, moments, strict=True)]
    return write_table([["text", "opened", "label"], *rows])


@pytest.mark.parametrize(
    ("form", "order"),
    [
        ("{:%d/%b/%y %I:%M %p}", None),
        ("{:%A, %B %d, %Y}", None),
        ("{:%a, %d %b %Y %H:%M:%S +0100}", None),
        ("{:%Y%m%d}", None),
        ("{:%d.%m.%y %H:%M}", "dmy"),
        ("{:%m/%d/%Y}", "mdy"),
    ],
)
def test_a_date_is_the_time_and_no_field(streamnb, form, order):
    settings = initialised(streamnb, dated(form))
    assert (settings["fields"], settings["event"]["time"]) == (TEXT_ALONE, "opened")
    assert settings["event"].get("date_order") == order


@pytest.mark.parametrize(
    "form",
    [
        *("{:%d. März %Y um %H:%M}", "{:%d de marzo de %Y}", "{:%Y年%m月%d日 %H:%M}", "{:%b %d %H:%M:%S}"),
        *("{:%d/%b/%Y:%H:%M:%S +0000}", "{:%a %b %d %H:%M:%S CST %Y}"),
    ],
)
def test_a_date_that_cannot_be_read_is_neither(streamnb, form):
    assert initialised(streamnb, dated(form)) == {"event": {"label": "label"}, "fields": TEXT_ALONE}


def test_dates_that_show_no_order_are_left_out_with_the_cause(streamnb):
    name = dated("{:%d/%m/%Y}", days=10)
    assert initialised(streamnb, name) == {"event": {"label": "label"}, "fields": TEXT_ALONE}
    assert "the day or the month" in streamnb("init", name).err


def test_versions_and_ranges_are_not_dates(streamnb):
    events = [
        {"text": text, "app": f"2.{n % 3 + 1}.{n % 4 + 8}", "age": f"1{n % 2}-2{n % 2}", "label": label}
        for n, (text, label) in enumerate(TICKETS)
    ]
    assert initialised(streamnb, write_events(events))["fields"] == TEXT_ALONE | {"app": "category", "age": "category"}


@pytest.mark.parametrize(
    ("wrap", "place", "asked"),
    [
        (lambda label, n: {"label": {"string": label} if n % 4 else None}, "label.string", ()),
        (lambda label, n: {"verdict": {"S": label}}, "verdict.S", ()),
        (lambda label, n: {"label": {"by": f"u{n % 2}", "name": label, "sure": n / 200}}, "label.name", ()),
        (lambda label, n: {"label": {"by": f"u{n % 2}", "value": label}}, "label.value", ()),
        (lambda label, n: {"intent": {"displayName": label, "confidence": n % 7}}, "intent.displayName", ()),
        (lambda label, n: {"team": {"lead": f"u{n % 2}", "name": label}}, "team.name", ("--label", "team")),
    ],
)
def test_a_wrapped_label_is_found_and_nothing_in_its_wrapper_is_a_field(streamnb, wrap, place, asked):
    events = [{**wrap(label, n), "text": text, "via": "ab"[n % 2]} for n, (text, label) in enumerate(TICKETS)]
    settings = initialised(streamnb, write_events(events), *asked)
    assert (settings["event"]["label"], settings["fields"]) == (place, TEXT_ALONE | {"via": "category"})


def test_a_wrapped_id_is_the_id(streamnb):
    events = [{"id": {"S": f"t{n}"}, "text": text, "label": label} for n, (text, label) in enumerate(TICKETS)]
    assert initialised(streamnb, write_events(events))["event"]["id"] == "id.S"


def test_mongodbs_values_are_one_column_however_each_is_wrapped(streamnb):
    def document(n, text, label):
        size = [n * 7 % 50, {"$numberLong": str(n * 7 % 50 * 10**9)}, {"$numberDouble": "1.5"}][n % 3]
        at = {"$date": {"$numberLong": str(1_709_251_200_000 + n)} if n % 2 else 1_709_251_200_000}
        return {"_id": {"$oid": f"65e1{n:020x}"}, "at": at, "size": size, "text": text, "label": label}

    settings = initialised(streamnb, write_events(document(n, *ticket) for n, ticket in enumerate(TICKETS)))
    assert (settings["event"]["id"], settings["fields"]) == ("_id", {"size": "number", "text": "text"})


def test_an_object_with_the_name_of_a_label_may_hold_evidence_beside_the_label(streamnb):
    events = [{"topic": {"title": text, "category": label}} for text, label in TICKETS]
    assert initialised(streamnb, write_events(events))["fields"] == {"topic.title": "text"}


def test_repeated_columns_are_one_field(streamnb):
    rows = [
        [label, text, TICKETS[-n][0] * (n % 2), f"{n % 28 + 1} Mar 2024", "1 Feb 2024"]
        for n, (text, label) in enumerate(TICKETS)
    ]
    name = write_table([["label", "Comment", "Comment", "Logged", "Logged"], *rows])
    assert initialised(streamnb, name) == {"event": {"label": "label"}, "fields": {"Comment": "text"}}


@pytest.mark.parametrize("odd", [{"amount": 5, "unit": "kB"}, 1e200])
def test_a_field_that_would_have_events_refused_is_left_out(streamnb, odd):
    events = [{"text": text, "size": n * 7 % 50 if n % 30 else odd, "label": y} for n, (text, y) in enumerate(TICKETS)]
    assert "size" not in initialised(streamnb, write_events(events))["fields"]
    assert "size: as a number, it had 4 of the sample refused" in Path("streamnb.toml").read_text()


def test_what_the_settings_still_refuse_is_told(streamnb):
    events = [{"text": text, "label": label} for text, label in [*TICKETS, (TICKETS[0][0], {"a": 1})]]
    done = streamnb("init", write_events(events))
    assert [done.status, *("refuse 1 of the sample's events" in text for text in (done.out, done.err))] == [0, 1, 1]


def test_settings_that_would_learn_nothing_are_not_printed(streamnb):
    done = streamnb("init", write_events({"text": text, "of": text * 300} for text, _ in TICKETS), "--label", "of")
    assert (done.status, done.out, "learn none" in done.err) == (1, "", True)


def test_init_says_that_replay_will_need_the_decimal_mark(streamnb):
    rows = [[text, f"{n % 9 + 1},{n * 7 % 900 + 100}", label] for n, (text, label) in enumerate(TICKETS)]
    done = streamnb("init", write_table([["text", "total", "label"], *rows]))
    assert (done.status, "--decimal" in done.out, "--decimal" in done.err) == (0, True, True)


def test_another_encoding_is_refused_whole_until_it_is_named(streamnb):
    name = write_table([["Año", "label"], *TICKETS])
    Path(name).write_bytes(Path(name).read_text().encode("cp1252"))
    assert (streamnb("init", name).status, streamnb("init", name, "--encoding", "cp9999").status) == (1, 2)
    Path("streamnb.toml").write_text(streamnb("init", name, "--encoding", "cp1252").out)

    refused = streamnb("replay", name, "--evaluate", "--save", "--report", "report.json")

    assert (refused.status, refused.out, "--encoding" in refused.err) == (1, "", True)
    assert [*Path().glob("snapshots/*/*"), *Path().glob("report.json")] == []
    assert "Learned 120" in streamnb("replay", name, "--encoding", "cp1252").err
