import json
import re
import time
from collections import Counter, deque
from pathlib import Path

import pytest

from streamnb.monitoring.server import serving
from streamnb.stats import JoinStats, Stats
from tests.monitoring.tickets import answered, new_engine, teach, tickets
from tests.monitoring.visitors import ANY_PORT, get, scrape
from tests.ports import free_ports
from tests.programs import output_of, running
from tests.waiting import eventually

ROOT = Path(__file__).parents[2]
AWKWARD = 'a"} 1\nforged_metric{b="\\ 垃圾'


@pytest.fixture(scope="module")
def engine():
    """Four served answers, of which three are right, and then labels that hold no answer."""
    served = [("billing", "billing"), ("billing", "billing"), (AWKWARD, AWKWARD), (AWKWARD, "billing")]
    events = [{"text": "hello", "label": label, "answer": answer} for label, answer in served]
    return teach(new_engine(), [*answered(events, lambda event: event["answer"]), *tickets(396)])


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
        join=JoinStats(300, 20, 4, 320, 310, waiting_events=700, waiting_labels=8),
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
        "join_matched_total": 300,
        "join_defaulted_total": 20,
        "join_unmatched_total": 4,
        "join_written_total": 320,
        "join_with_prediction_total": 310,
        "join_waiting_events": 700,
        "join_waiting_labels": 8,
    }
    samples = scrape(url)
    assert {name: samples[f"streamnb_{name}"] for name in expected} == expected


def test_served_and_estimated_quality_are_kept_apart(url, engine):
    estimated = engine.model.quality().estimated
    expected = {
        "scored_events served": 4,
        "accuracy_ratio served": 0.75,
        "calibration_error_ratio served": pytest.approx(0.9 - 0.75),
        "precision_ratio billing served": pytest.approx(2 / 3),
        "precision_events billing served": 3,
        f"recall_ratio {AWKWARD} served": 0.5,
        f"recall_events {AWKWARD} served": 2,
        "scored_events estimated": estimated.events,
        "accuracy_ratio estimated": estimated.accuracy,
        "log_loss estimated": estimated.log_loss,
        "recall_ratio login estimated": estimated.classes["login"].recall,
    }
    samples = scrape(url)
    assert {name: samples[f"streamnb_{name}"] for name in expected} == expected
    assert "streamnb_recall_ratio login served" not in samples


def test_answers_that_name_no_class_of_the_model_add_no_series():
    engine = teach(new_engine(), answered(tickets(200)))
    with serving(ANY_PORT, Stats(), lambda: engine) as url:
        before = set(scrape(url))
        teach(engine, answered(tickets(200, seed=1), lambda event: event["text"]))
        assert set(scrape(url)) == before


def test_a_process_with_no_model_or_an_untrained_one_claims_no_accuracy():
    for engine in (None, new_engine()):
        with serving(ANY_PORT, Stats(), lambda engine=engine: engine) as url:
            samples = scrape(url)
        assert samples["streamnb_ready"] == 0
        assert [name for name in samples if re.search("_ratio|log_loss|join_", name)] == []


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
