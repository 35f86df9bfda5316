"""What users install works away from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
EVENTS = [{"text": "win cash", "label": "spam"}, {"text": "see you", "label": "ham"}, {"text": "cash"}]


def test_a_wheel_and_a_git_url_each_give_replay_and_the_demo(tmp_path):
    # Both go into one environment in turn, so that the kernels are compiled once.
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA", "PYTHON"))}

    def run(*command, stdin=None):
        done = subprocess.run(command, cwd=tmp_path, env=environment, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
    run(sys.executable, "-m", "venv", "venv")
    [wheel], pip, streamnb = tmp_path.glob("dist/*.whl"), tmp_path / "venv/bin/pip", tmp_path / "venv/bin/streamnb"
    (tmp_path / "text.toml").write_text('[fields]\ntext = "text"\n')
    for source in (wheel.as_uri(), f"git+file://localhost{ROOT}"):
        run(pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", f"streamnb[demo] @ {source}")
        answer = run(streamnb, "replay", "-", "-c", "text.toml", stdin="\n".join(map(json.dumps, EVENTS)))
        assert json.loads(answer)["label"] == "spam"
        assert "accuracy" in run(streamnb, "demo").lower()
        run(pip, "uninstall", "--yes", "streamnb")
        assert not streamnb.exists()
