import json
import tomllib
from pathlib import Path

from streamnb.settings.load import load_settings
from tests.cli.test_init import FIELDS, orders


def test_a_topic_gets_settings_for_a_worker(cluster, brokers, streamnb):
    topic, records = cluster.create(partitions=2), []
    for order in orders():
        headers = [("verdict", order.pop("verdict").encode())]
        records.append({"value": json.dumps({"schema": {}, "payload": order}), "headers": headers})
    cluster.write(topic, [*records, {"key": b"gone", "value": None}, b"not JSON"])

    done = streamnb("init", "--topic", topic, "--brokers", ",".join(brokers))

    settings = tomllib.loads(done.out)
    assert (settings["event"]["root"], settings["event"]["label"]) == ("payload", "@header.verdict")
    assert settings["fields"].items() >= FIELDS.items()
    assert not {"queue", "chargeback", "session", "order_id"} & set(settings["fields"])
    Path("streamnb.toml").write_text(done.out)
    assert load_settings(None).kafka.labelled == (topic,)


def test_an_empty_or_missing_topic_is_explained(cluster, brokers, streamnb):
    for topic, words in (cluster.create(), "Found no events"), ("never-made", "never-made"):
        done = streamnb("init", "--topic", topic, "--brokers", ",".join(brokers))
        assert (done.status, done.out, words in done.err) == (1, "", True)
