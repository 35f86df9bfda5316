import json
from pathlib import Path

import pytest

from streamnb.settings.load import load_settings
from tests.programs import output_of

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="module")
def services():
    return json.loads(output_of("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format=json"))["services"]


def test_compose_publishes_ports_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_the_workers_settings_agree_with_the_services_around_it(services):
    worker = services["worker"]
    mounts = {mount["target"]: mount["source"] for mount in worker["volumes"]}
    settings = load_settings(Path(mounts["/etc/streamnb/streamnb.toml"]))
    port = settings.monitoring.address[1]

    assert f"://{settings.kafka.brokers[0]}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert mounts[str(Path(settings.snapshots.location).parent)] == "state"
    assert worker["ports"][0]["target"] == port
    assert f"worker:{port}" in (DEPLOY / "prometheus/prometheus.yml").read_text()
    assert Path(worker["build"]["context"], worker["build"]["dockerfile"]).is_file()
