import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.programs import output_of

PROMETHEUS = Path(__file__).parents[2] / "deploy/prometheus"


def test_promtool_accepts_the_configuration_and_its_rules():
    assert "rules found" in output_of("promtool", "check", "config", PROMETHEUS / "prometheus.yml")


def test_every_alert_fires_when_it_should_and_only_then():
    assert "SUCCESS" in output_of("promtool", "test", "rules", PROMETHEUS / "alerts.test.yml")
    rules, tests = ((PROMETHEUS / name).read_text() for name in ("alerts.yml", "alerts.test.yml"))
    assert re.findall(r'alertname="(\w+)"', tests) == re.findall(r"alert: (\w+)", rules)


def compose_targets(_):
    """The labels of each command's `up`, from the scrape job that compose.yaml mounts."""
    services = yaml.safe_load((PROMETHEUS.parent / "compose.yaml").read_text())["services"]
    [job] = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())["scrape_configs"]
    return {
        services[target.partition(":")[0]]["command"][0]: {"job": job["job_name"], "instance": target}
        for group in job["static_configs"]
        for target in group["targets"]
    }


def kubernetes_targets(folder):
    """The same from the manifests, as the usual job for annotated pods labels them: it copies each pod's labels."""
    shutil.copytree(PROMETHEUS.parent / "kubernetes", folder, dirs_exist_ok=True)
    (mine := folder / "mine").mkdir()
    (mine / "kustomization.yaml").write_text("resources: [../base]\ncomponents: [../join]")
    targets = {}
    for built in yaml.safe_load_all(output_of("kustomize", "build", mine)):
        if built["kind"] == "StatefulSet":
            pod, instance = built["spec"]["template"], built["metadata"]["name"]
            assert pod["metadata"]["annotations"]["prometheus.io/scrape"] == "true"
            labels = {re.sub(r"\W", "_", name): value for name, value in pod["metadata"]["labels"].items()}
            targets[pod["spec"]["containers"][0]["args"][0]] = {"job": "kubernetes-pods", "instance": instance} | labels
    return targets


def check_down_alerts(folder, ups, expected):
    """Given each target's labels and `up`, the instances that are reported. "" stands for "there is no worker"."""

    def selector(labels):
        return "{" + ", ".join(f'{name}="{value}"' for name, value in labels.items()) + "}"

    stranger = {"job": "kubernetes-pods", "instance": "shop", "app_kubernetes_io_name": "shop"}
    series = [{"series": f"up{selector(labels)}", "values": f"{up}x10"} for labels, up in [*ups, (stranger, 0)]]
    query = {
        "expr": 'count by (instance) (ALERTS{alertname="StreamnbDown", alertstate="firing"})',
        "eval_time": "10m",
        "exp_samples": [{"labels": selector({"instance": each} if each else {}), "value": 1} for each in expected],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [query]}
    (file := folder / "down.yml").write_text(yaml.dump({"rule_files": [f"{PROMETHEUS}/alerts.yml"], "tests": [test]}))
    assert "SUCCESS" in output_of("promtool", "test", "rules", file)


@pytest.mark.parametrize("targets_of", [compose_targets, kubernetes_targets])
def test_the_down_alert_watches_what_the_shipped_manifests_run_and_nothing_else(targets_of, tmp_path):
    targets = targets_of(tmp_path)
    worker, join = targets["run"], targets["join"]

    check_down_alerts(tmp_path, [(worker, 1), (join, 1)], [])
    check_down_alerts(tmp_path, [(worker, 0), (join, 1)], [worker["instance"]])
    check_down_alerts(tmp_path, [(worker, 1), (join, 0)], [join["instance"]])
    check_down_alerts(tmp_path, [], [""])


def test_a_join_pod_does_not_hide_that_every_worker_pod_is_gone(tmp_path):
    check_down_alerts(tmp_path, [(kubernetes_targets(tmp_path)["join"], 1)], [""])
