import json
import re
import time
from collections import Counter, deque
from pathlib import Path

import pytest

from streamnb.monitoring.server import serving
from streamnb.stats import Stats
from tests.monitoring.tickets import new_engine, teach, tickets
from tests.monitoring.visitors import ANY_PORT, get, scrape
from tests.ports import free_ports
from tests.programs import output_of, running
from tests.waiting import eventually

ROOT = Path(__file__).parents[2]
AWKWARD = 'a"} 1\nforged_metric{b="\\ 垃圾'


@pytest.fixture(scope="module")
def engine():
    return teach(new_engine(), tickets(400))


@pytest.fixture(scope="module")
def url(engine):
    stats = Stats(
        waiting_for=None,
        learned=300,
        predictions=Counter({"billing": 7, AWKWARD: 2, None: 3}),
        dead_letters=Counter(malformed=4),
        labelled_lag=5,
        unlabelled_lag=6,
        latencies=deque(n / 1000 for n in range(100, 0, -1)),
        commits=9,
        aborts=1,
        snapshot_time=time.time() - 1000,
        snapshot_failures=2,
        snapshot_error="The disk is full.",
    )
    with serving(ANY_PORT, stats, lambda: engine) as url:
        yield url


def test_metrics_say_what_the_stats_and_the_model_say(url, engine):
    expected = {
        "ready": 1,
        "learned_total": 300,
        "predictions_total billing": 7,
        "abstentions_total": 3,
        "dead_letters_total malformed": 4,
        "dead_letters_total wrong_type": 0,
        "lag labelled": 5,
        "lag unlabelled": 6,
        "latency_seconds 50": 0.05,
        "latency_seconds 99": 0.099,
        "transactions_total committed": 9,
        "transactions_total aborted": 1,
        "snapshot_age_seconds": pytest.approx(1100, abs=100),
        "snapshot_failing": 1,
        "snapshot_failures_total": 2,
        "model_events": 400,
        "model_memory_bytes": engine.model.memory_bytes,
        "accuracy_ratio": engine.quality.report().accuracy,
    }
    samples = scrape(url)
    assert {name: samples[f"streamnb_{name}"] for name in expected} == expected


def test_a_process_with_no_model_or_an_untrained_one_claims_no_accuracy():
    for engine in (None, new_engine()):
        with serving(ANY_PORT, Stats(), lambda engine=engine: engine) as url:
            samples = scrape(url)
        assert samples["streamnb_ready"] == 0
        assert "streamnb_accuracy_ratio" not in samples


def test_promtool_finds_no_fault_in_the_metrics(url):
    assert output_of("promtool", "check", "metrics", stdin=get(f"{url}/metrics")[1]) == ""


def test_the_docs_list_every_metric_and_the_alerts_use_no_other(url):
    def named_in(text):
        return set(re.findall(r"\bstreamnb_[a-z_]+", text))

    served = named_in(get(f"{url}/metrics")[1])
    assert named_in((ROOT / "docs/monitoring.md").read_text()) == served
    assert named_in((ROOT / "deploy/prometheus/alerts.yml").read_text()) <= served


def test_a_real_prometheus_scrapes_a_worker_and_labels_stay_text(url, tmp_path):
    job = {"job_name": "streamnb", "scrape_interval": "1s", "static_configs": [{"targets": [url[len("http://") :]]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def stored():
        status, body = get(f"http://{address}/api/v1/query?query=streamnb_predictions_total")
        return status == 200 and json.loads(body)["data"]["result"]

    with running("prometheus", f"--web.listen-address={address}", log=tmp_path / "log"):
        series = eventually(stored, ignoring=OSError)
    assert {each["metric"]["label"]: each["value"][1] for each in series} == {"billing": "7", AWKWARD: "2"}
