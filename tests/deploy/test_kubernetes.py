import re
import shutil
from pathlib import Path

import pytest
import yaml

from streamnb.monitoring.server import serving
from streamnb.settings.load import load_settings
from streamnb.stats import Stats
from tests.monitoring.visitors import ANY_PORT, get
from tests.programs import output_of

ROOT = Path(__file__).parents[2]


class Built:
    """What kustomize makes of a folder, and the settings that its worker would load."""

    def __init__(self, folder, tmp_path, monkeypatch):
        self.objects = {each["kind"]: each for each in yaml.safe_load_all(output_of("kustomize", "build", folder))}
        self.pod = self.objects["StatefulSet"]["spec"]["template"]["spec"]
        [self.container] = self.pod["containers"]
        for variable in self.container["env"]:
            monkeypatch.setenv(variable["name"], variable["value"])
        (tmp_path / "mounted.toml").write_text(self.objects["ConfigMap"]["data"]["streamnb.toml"])
        self.settings = load_settings(tmp_path / "mounted.toml")

    def volume_at(self, path):
        [name] = [mount["name"] for mount in self.container["volumeMounts"] if mount["mountPath"] == path]
        return next(volume for volume in self.pod["volumes"] if volume["name"] == name)


@pytest.fixture
def build(tmp_path, monkeypatch):
    return lambda folder: Built(ROOT / "deploy/kubernetes" / folder, tmp_path, monkeypatch)


def test_the_probes_ask_the_port_and_paths_that_a_worker_serves(build):
    base = build("base")
    assert base.settings.monitoring.address == ("0.0.0.0", base.container["ports"][0]["containerPort"])
    paths = [base.container[f"{probe}Probe"]["httpGet"]["path"] for probe in ("startup", "liveness", "readiness")]
    with serving(ANY_PORT, Stats(waiting_for="the labelled topics")) as url:
        assert [get(url + path)[0] for path in paths] == [200, 200, 503]


def test_the_pod_runs_as_the_images_user_with_its_settings_and_room_for_its_model(build):
    base, dockerfile = build("base"), (ROOT / "deploy/Dockerfile").read_text()
    assert f"\nUSER {base.pod['securityContext']['runAsUser']}:" in dockerfile
    working_folder = re.findall(r"\nWORKDIR (\S+)", dockerfile)[-1]
    assert base.volume_at(working_folder)["configMap"]["name"] == base.objects["ConfigMap"]["metadata"]["name"]
    assert "emptyDir" in base.volume_at("/tmp")
    assert (
        int(base.container["resources"]["limits"]["memory"].removesuffix("Gi")) << 30 > 3 * base.settings.model.memory
    )


def test_the_volume_variant_keeps_snapshots_on_a_claim_that_replicas_share(build):
    built = build("volume")
    volume = built.volume_at(str(Path(built.settings.snapshots.location).parent))
    claim = built.objects["PersistentVolumeClaim"]
    assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert claim["spec"]["accessModes"] == ["ReadWriteMany"]


def test_the_overlay_in_the_docs_builds(build, tmp_path):
    shutil.copytree(ROOT / "deploy/kubernetes/base", tmp_path / "base")
    (mine := tmp_path / "mine").mkdir()
    (mine / "kustomization.yaml").write_text(
        re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/deploy.md").read_text())[0]
    )
    (mine / "streamnb.toml").write_text('[fields]\nsubject = "text"')
    built = build(mine)
    assert list(built.settings.fields) == ["subject"]
    assert built.container["image"].startswith("registry.example.com/")
