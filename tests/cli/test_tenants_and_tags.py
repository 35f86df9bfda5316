"""The commands, with tenants and with tags."""

import csv
import json
import tomllib
from pathlib import Path

import pytest
from sklearn.metrics import average_precision_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from streamnb import Classifier
from streamnb.errors import SettingsError
from tests.cli.running import write_events
from tests.model.made_up import messages
from tests.model.test_tags import TAGS, tagged

TEXT = '[fields]\ntext = "text"\n'
TENANTS, MULTILABEL = '[event]\ntenant = "customer"\n', "[model]\nmultilabel = true\n"
HISTORY = [event | {"customer": 7} for event in messages(80)] + [
    event | {"customer": "acme"} for event in messages(50, 3)
]


@pytest.fixture
def saved(streamnb):
    Path("streamnb.toml").write_text(TEXT + TENANTS)
    assert streamnb("replay", write_events(HISTORY, "history.jsonl"), "--save").status == 0


def tenants(streamnb):
    return {name: each["learned"] for name, each in json.loads(streamnb("inspect", "--json").out)["tenants"].items()}


def test_a_prediction_names_its_tenant_and_an_event_with_none_is_refused(streamnb, saved):
    asked = [{"customer": customer, "text": "hi"} for customer in (" 7", 'new "one"', None, [1], "x" * 300)]
    done = streamnb("replay", write_events(asked), "--resume")
    assert [(each["tenant"], each["learned"], each.get("reason")) for each in done.answers] == [
        ("7", 80, None),
        ('new "one"', 0, "untrained"),
    ]
    assert all(cause in done.err for cause in (":3: no_tenant", ":4: wrong_type", ":5: past_limit"))


def test_inspect_and_the_classifier_open_one_tenant(streamnb, saved):
    assert tenants(streamnb) == {"7": 80, "acme": 50}
    assert "acme" in streamnb("inspect").out
    assert len(json.loads(streamnb("inspect", "--tenant", "acme", "--json").out)["classes"]) == 3
    assert "no tenant" in streamnb("inspect", "--tenant", "Acme").err
    [path] = Path().rglob("*.safetensors")
    assert Classifier.load(path, tenant=7).learned == 80
    with pytest.raises(SettingsError, match="tenant=NAME"):
        Classifier.load(path)


def test_a_forgotten_tenant_stays_away_through_a_replay_and_a_rollback_until_that_is_undone(streamnb, saved):
    [first] = json.loads(streamnb("snapshots", "list", "--json").out)
    assert "--force" in streamnb("snapshots", "forget", "--tenant", "amce").err
    steps = [
        ("snapshots", "forget", "--tenant", "acme"),
        ("snapshots", "rollback", "--to", first["id"]),
        ("replay", "history.jsonl", "--save"),
    ]
    for step in steps:
        assert streamnb(*step).status == 0
        assert tenants(streamnb) == {"7": 80}
    assert streamnb("snapshots", "forget", "--tenant", "acme", "--undo").status == 0
    streamnb("replay", "history.jsonl", "--resume", "--save")
    assert tenants(streamnb) == {"7": 80, "acme": 50}


@pytest.mark.parametrize("delay", ["0", "5"])
def test_an_evaluation_has_each_tenants_figures(streamnb, saved, delay):
    done = streamnb("replay", "history.jsonl", "--evaluate", "--delay", delay, "--report", "report.json")
    for name, own in json.loads(Path("report.json").read_text())["tenants"].items():
        right = [each["label"] == each["actual"] for each in done.answers if each["tenant"] == name]
        assert (own["events"], own["accuracy"]) == (len(right), pytest.approx(sum(right) / len(right)))
    assert "acme" in done.err


@pytest.mark.parametrize("tenants", ["", TENANTS])
def test_an_evaluation_of_tags_is_that_of_scikit_learn(streamnb, tenants):
    Path("streamnb.toml").write_text(TEXT + tenants + MULTILABEL + "[output]\nexplain = 1\n")
    events = [event | {"customer": number % 2} for number, event in enumerate(tagged(400))]
    done = streamnb("replay", write_events(events), "--evaluate", "--report", "report.json")
    report, answers = json.loads(Path("report.json").read_text()), done.answers
    assert [each["actual"] for each in answers] == [sorted(event["label"]) for event in events]
    assert all([cause["label"] for cause in each["because"]] == each["labels"] for each in answers)
    assert not {"label", "confidence"} & answers[-1].keys()
    actual, given = (
        MultiLabelBinarizer(classes=TAGS).fit_transform([each[key] for each in answers]) for key in ("actual", "labels")
    )
    assert report["micro_f1"] == pytest.approx(f1_score(actual, given, average="micro"))
    expected = average_precision_score(actual[:, 1], [each["probabilities"].get(TAGS[1], 0) for each in answers])
    assert report["classes"][TAGS[1]]["average_precision"] == pytest.approx(expected, abs=0.005)
    assert "micro F1" in done.err


@pytest.mark.parametrize("spell", [None, json.dumps, ";".join])
def test_init_finds_tags_in_lists_and_in_cells(streamnb, spell):
    events = [event for event in tagged(300) if event["label"]]
    with Path("events.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["text", "tags"], *([each["text"], (spell or str)(each["label"])] for each in events)]
        )
    name = "events.csv" if spell else write_events(events)
    Path("streamnb.toml").write_text(proposal := streamnb("init", name).out)
    assert tomllib.loads(proposal)["model"] == {"multilabel": True}
    assert streamnb("replay", name, "--save").status == 0
    assert json.loads(streamnb("inspect", "--json").out)["classes"].keys() == set(TAGS)


def test_one_tenants_time_does_not_age_anothers_model(streamnb):
    Path("streamnb.toml").write_text(TEXT + TENANTS + 'time = "at"\n[model]\nhalf_life = "1d"\n')
    own = [event | {"customer": "a", "at": "2024-01-01"} for event in messages(20)]
    later = [own[0] | {"at": None, "previous_label": own[0]["label"], "label": "c1"}, own[1] | {"label": None}]
    other = own[0] | {"customer": "b", "at": "2024-03-01"}
    [alone], [beside] = (streamnb("replay", write_events([*own, *more, *later])).answers for more in ([], [other]))
    assert beside["probabilities"] == alone["probabilities"]


def test_a_row_that_is_given_its_tenant_by_an_update_is_learned(streamnb):
    Path("streamnb.toml").write_text(TEXT + TENANTS + 'root = "after"\n')
    row = {"id": 1, "text": "hi", "label": "x", "customer": None}
    done = streamnb("replay", write_events([{"op": "u", "before": row, "after": row | {"customer": "a"}}]), "--save")
    assert (done.status, tenants(streamnb)) == (0, {"a": 1})


def test_init_counts_empty_lists_as_labels_and_takes_no_other_label_for_a_list(streamnb):
    def proposal(extra):
        return streamnb("init", write_events({"text": event["text"]} | extra(event) for event in tagged(200))).out

    assert "200 of them labelled" in proposal(lambda event: {"label": event["label"]})
    assert "multilabel" not in proposal(lambda event: {"tags": event["label"], "is_spam": len(event["text"]) % 2})
    assert "multilabel" not in proposal(lambda event: {"label": f"[{len(event['text']) % 2}, 9)"})
