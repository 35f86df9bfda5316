import re
import shutil
from pathlib import Path

import yaml

from streamnb.settings.join_checks import join_settings
from streamnb.settings.load import load_settings
from tests.programs import output_of

ROOT = Path(__file__).parents[2]


def example(language):
    return re.search(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs/late-labels.md").read_text(encoding="utf-8"))[1]


def test_the_overlay_in_the_docs_runs_the_join_with_its_settings_and_its_cache_on_a_claim(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "deploy/kubernetes", tmp_path, dirs_exist_ok=True)
    (mine := tmp_path / "mine").mkdir()
    (mine / "streamnb.toml").write_text(example("toml"))
    generator = "configMapGenerator: [{ name: streamnb, behavior: replace, files: [streamnb.toml] }]"
    (mine / "kustomization.yaml").write_text(f"resources: [../base]\n{generator}\n{example('yaml')}")

    built = list(yaml.safe_load_all(output_of("kustomize", "build", mine)))
    [settings] = [each["metadata"]["name"] for each in built if each["kind"] == "ConfigMap"]
    [join] = [
        each["spec"] for each in built if (each["kind"], each["metadata"]["name"]) == ("StatefulSet", "streamnb-join")
    ]
    pod = join["template"]["spec"]
    [container] = pod["containers"]
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    cache = Path(join_settings(load_settings(mine / "streamnb.toml")).cache)

    assert {"name": "settings", "configMap": {"name": settings}} in pod["volumes"]
    claim = join["volumeClaimTemplates"][0]["metadata"]["name"]
    assert {"name": claim, "mountPath": str(cache.parent)} in container["volumeMounts"]


def test_composes_join_writes_to_the_workers_topic_and_caches_on_the_volume():
    settings = load_settings(ROOT / "deploy/streamnb.toml")
    service = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]["join"]
    assert join_settings(settings).output in settings.kafka.labelled
    assert f"state:{Path(settings.join.cache).parent}" in service["volumes"]
