import pytest

from streamnb.errors import SettingsError
from streamnb.join.topics import JoinNames
from streamnb.settings.join_checks import join_settings
from streamnb.settings.load import Settings, validate

KAFKA = {"brokers": "localhost:9092", "group": "g", "unlabelled": ["events"], "predictions": "predictions"}
JOIN = {"feedback": ["verdicts"], "output": "labelled"}
DEFAULT = JOIN | {"default_label": "ham", "default_after": "7d"}


@pytest.mark.parametrize(
    ("sections", "complaint"),
    [
        ({}, r"no \[join\] section"),
        ({"join": JOIN | {"output": "events"}}, "in both"),
        ({"join": JOIN | {"output": "verdicts"}}, "in both"),
        ({"join": JOIN | {"feedback": ["events"]}}, "in both"),
        ({"join": JOIN | {"feedback": ["predictions.dead-letters"]}}, "in both"),
        ({"join": JOIN | {"feedback": ["predictions"]}}, "in both"),
        ({"join": JOIN | {"output": "predictions"}}, "in both"),
        ({"join": JOIN, "kafka": KAFKA | {"labelled": ["other"]}}, "No worker would learn"),
        ({"join": JOIN | {"default_label": "ham"}}, "go together"),
        ({"join": DEFAULT | {"keep": "7d"}}, "shorter than keep"),
        ({"join": DEFAULT, "model": {"labels": ["a", "b"]}}, "not declared"),
        ({"join": DEFAULT, "event": {"no_label": ["HAM"]}}, "no_label"),
        ({"join": JOIN, "kafka": KAFKA | {"labelled": ["labelled"], "unlabelled": []}}, "no events to label"),
        ({"join": JOIN, "event": {"label": "prediction.actual"}}, r"overlaps \[event\] label"),
        ({"join": JOIN, "event": {"id": "@key", "prediction": "@key.answer"}}, r"overlaps \[event\] id"),
        ({"join": JOIN, "event": {"root": "data", "prediction": "@value.data"}}, "overlaps"),
    ],
)
def test_settings_that_could_not_work_are_refused(sections, complaint):
    with pytest.raises(SettingsError, match=complaint):
        join_settings(validate(Settings, {"fields": {"text": "text"}, "kafka": KAFKA} | sections, None))


def test_any_group_gets_legal_topic_names_of_its_own():
    assert JoinNames.of("spam") == ("spam.join", "spam.join.by-id", "spam.join.changelog")
    names = {JoinNames.of(group).by_id for group in ("a/b", "a b", "a-b")}
    assert len(names) == 3
    assert all(name.replace("-", "").replace(".", "").isalnum() for name in names)
