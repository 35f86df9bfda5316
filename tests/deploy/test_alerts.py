import re
from pathlib import Path

from tests.programs import output_of

PROMETHEUS = Path(__file__).parents[2] / "deploy/prometheus"


def test_promtool_accepts_the_configuration_and_its_rules():
    assert "rules found" in output_of("promtool", "check", "config", PROMETHEUS / "prometheus.yml")


def test_every_alert_fires_when_it_should_and_only_then():
    assert "SUCCESS" in output_of("promtool", "test", "rules", PROMETHEUS / "alerts.test.yml")
    rules, tests = ((PROMETHEUS / name).read_text() for name in ("alerts.yml", "alerts.test.yml"))
    assert re.findall(r'alertname="(\w+)"', tests) == re.findall(r"alert: (\w+)", rules)
