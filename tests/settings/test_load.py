from datetime import timedelta
from pathlib import Path

import pytest

from streamnb.errors import SettingsError
from streamnb.settings.load import load_settings

FIELDS = '[fields]\ntext = "text"\n'
KAFKA = '[kafka]\nbrokers = ["a:1"]\ngroup = "g"\nlabelled = ["in"]\npredictions = "out"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, **variables):
        Path("streamnb.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        for name, value in variables.items():
            monkeypatch.setenv(f"STREAMNB_{name}", value)
        return load_settings(None)

    return load


@pytest.fixture
def refusal(load):
    def refusal(text, **variables):
        with pytest.raises(SettingsError) as raised:
            load(text, **variables)
        return str(raised.value)

    return refusal


def test_fields_alone_are_enough(load):
    settings = load(FIELDS)
    assert (settings.kafka, settings.event.label, settings.output.top) == (None, "label", 5)


def test_a_file_saved_by_notepad_is_read(load):
    assert load(FIELDS.replace("\n", "\r\n").encode("utf-8-sig")) == load(FIELDS)


def test_a_dotted_field_needs_no_quotes(load):
    fields = load('[fields]\norder.total = "number"\norder.size = { kind = "category", values = ["s"] }').fields
    assert {name: spec.kind for name, spec in fields.items()} == {"order.total": "number", "order.size": "category"}


def test_snapshots_lie_beside_the_settings_file(tmp_path):
    (tmp_path / "other.toml").write_text(FIELDS)
    assert load_settings(tmp_path / "other.toml").snapshots.location == str(tmp_path / "snapshots")


def test_the_environment_overrides_the_file(load):
    settings = load(FIELDS + "[output]\ntop = 2\nexplain = 1", OUTPUT__TOP="9", MODEL__HALF_LIFE="2h")
    assert (settings.output.top, settings.output.explain, settings.model.half_life) == (9, 1, timedelta(hours=2))


@pytest.mark.parametrize("text", ["ham, spam", '["ham", "spam"]', "['ham', 'spam']"])
def test_a_variable_holds_a_list(load, text):
    assert load(FIELDS, MODEL__LABELS=text).model.labels == ("ham", "spam")


def test_a_variable_reaches_into_tables_whatever_their_letter_case(load):
    settings = load('[fields]\nTotal = "number"', FIELDS__TOTAL__EDGES="1,2", MODEL__THRESHOLDS="{ Spam = 0.2 }")
    assert (settings.fields["Total"].edges, settings.model.thresholds) == ((1, 2), {"Spam": 0.2})


@pytest.mark.parametrize("password", ["123456", "[1]", "a,b", "true", "{}"])
def test_a_password_in_a_variable_stays_as_written(load, password):
    settings = load(FIELDS + KAFKA, REGISTRY__USERNAME="me", REGISTRY__PASSWORD=password, KAFKA__CLIENT__X=password)
    assert settings.registry.password.get_secret_value() == settings.kafka.client["x"] == password


def test_variables_that_kubernetes_sets_are_not_settings(load):
    assert load(FIELDS, SERVICE_HOST="10.0.0.1", KAFKA_PORT="tcp://10.0.0.1:9092").kafka is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FIELDS + "[model]\nhalflife = 5", '[model] halflife is not a setting. Did you mean "half_life"?'),
        (FIELDS + "[modle]\nprior = 5", '[modle] is not a setting. Did you mean "model"?'),
        (FIELDS + "[model]\ntop = 5", "[model] top is not a setting. It belongs under [output]."),
        (FIELDS + KAFKA + "labeled = []", 'Did you mean "labelled"?'),
        (FIELDS + "[kafka]\nbrokers = 'a:1'", "[kafka] group is missing."),
        (FIELDS + "[model]\nhalf_life = 'soon'", "[model] half_life should be a duration"),
        (FIELDS + "[model]\nlabels = 'ham'", "[model] labels should be a list"),
        (FIELDS + "[event]\nid = '@headers.x'", '"@header.NAME"'),
        (FIELDS + "label = 'category'", "would give the answer away"),
        ("[fields]\nsize = 'numbr'", '[fields] size needs a kind. Did you mean "number"?'),
        ("[fields]\nsize = { values = ['s'] }", "[fields] size needs a kind."),
        ("[fields]\nsize = { kind = 'number', edge = [1] }", 'size.edge is not a setting. Did you mean "edges"?'),
        ("[fields]\n", "[fields] is missing or empty"),
        ("[fields]\ntext = text", "line 2"),
        (FIELDS.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(refusal, text, message):
    assert message in refusal(text)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("MODEL__HALFLIFE", "(from STREAMNB_MODEL__HALFLIFE) is not a setting"),
        ("MODLE__PRIOR", "(from STREAMNB_MODLE__PRIOR) is not a setting"),
        ("MODEL_HALF_LIFE", "STREAMNB_MODEL__HALF_LIFE"),
    ],
)
def test_a_mistyped_variable_is_named(refusal, name, message):
    assert message in refusal(FIELDS, **{name: "5"})


@pytest.mark.parametrize(
    "text",
    ["pasword = 'hunter2'", "password = 'hunter2'", "url = 'http://me:hunter2@localhost'", "password = hunter2"],
)
def test_an_error_repeats_no_secret(refusal, text):
    assert "hunter2" not in refusal(f"{FIELDS}[registry]\n{text}")


def test_with_no_file_the_remedy_is_init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingsError, match="streamnb init"):
        load_settings(None)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("[model]\nhalf_life = 0", "[model] half_life should be greater than or equal to 1."),
        ('[model]\nlabels = ["a"]', "[model] labels should list at least 2 values."),
        ('size = { kind = "number", edges = [] }', "[fields] size.edges should not be empty"),
        ('[event]\nprevious_label = "label"', "label and previous_label name one place"),
    ],
)
def test_a_fault_is_told_in_the_words_of_the_settings(refusal, text, fault):
    assert fault in refusal(FIELDS + text)


def test_include_is_all_or_a_list_in_the_environment_too(load):
    assert load(FIELDS, OUTPUT__INCLUDE="all").output.include == "all"
    assert load(FIELDS, OUTPUT__INCLUDE="text, order.total").output.include == ("text", "order.total")


def test_routes_may_share_a_topic_and_name_the_usual_one(load):
    routes = 'routes = { spam = "bad", scam = "bad", ham = "out" }\nabstentions = "review"\n'
    assert load(FIELDS + KAFKA + routes).kafka.outputs == ("out", "bad", "review", "out.dead-letters")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[output]\ninclude = "text"', '[output] include should be "all", or a list'),
        ('[output]\ninclude = ["@header.x"]', "`headers` copies headers"),
        (KAFKA + 'routes = { spam = "in" }', "both an input and an output"),
        (KAFKA + 'abstentions = "in"', "both an input and an output"),
        (KAFKA + 'abstentions = "out.dead-letters"', "is for dead letters"),
        (KAFKA + 'routes = { spam = "a", SPAM = "b" }', "one class twice"),
        (KAFKA + 'routes = { spma = "a" }\n[model]\nlabels = ["spam", "ham"]', 'routes names "spma"'),
    ],
)
def test_output_that_cannot_work_is_refused(refusal, text, words):
    assert words in refusal(FIELDS + text)
