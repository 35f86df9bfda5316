import socket
import time
from contextlib import ExitStack

import pytest

from streamnb.errors import StreamNBError
from streamnb.monitoring.server import serving
from streamnb.settings.monitoring import MonitoringSettings
from streamnb.stats import Stats
from tests.monitoring.visitors import ANY_PORT, get


def test_a_worker_is_healthy_at_once_and_ready_only_when_caught_up():
    stats = Stats(waiting_for="the labelled topics")
    with serving(ANY_PORT, stats) as url:
        assert get(f"{url}/healthz") == (200, "ok\n")
        assert get(f"{url}/readyz") == (503, "waiting for the labelled topics\n")
        stats.waiting_for = None
        assert get(f"{url}/readyz?verbose") == (200, "ok\n")


def test_a_stuck_loop_is_neither_healthy_nor_ready():
    with serving(ANY_PORT, Stats(alive_at=time.monotonic() - 301, waiting_for=None)) as url:
        for path in ("healthz", "readyz"):
            status, why = get(f"{url}/{path}")
            assert (status, why[:30]) == (503, "the loop has not turned for 30")


def test_a_silent_visitor_holds_up_neither_probes_nor_closing():
    with ExitStack() as visitors, serving(ANY_PORT, Stats()) as url:
        visitors.enter_context(socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))))
        assert get(f"{url}/healthz")[0] == 200


def test_two_workers_with_the_default_address_both_serve_on_loopback():
    default = MonitoringSettings()
    with serving(default, Stats(waiting_for="one")) as first, serving(default, Stats(waiting_for="two")) as second:
        assert [get(f"{url}/readyz")[1] for url in (first, second)] == ["waiting for one\n", "waiting for two\n"]
        assert first.startswith("http://127.0.0.1:")


def test_a_chosen_port_that_is_taken_is_an_error_with_its_remedy():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = MonitoringSettings(listen=f"127.0.0.1:{taken.getsockname()[1]}")
        with pytest.raises(StreamNBError, match=r"in use.\nSet \[monitoring\] listen"), serving(settings, Stats()):
            pass


def test_monitoring_can_be_turned_off():
    with serving(MonitoringSettings(listen="off"), Stats()) as url:
        assert url is None


@pytest.mark.parametrize(
    ("status_page", "host", "status"),
    [
        (None, "localhost:1", 200),
        (None, "worker.example", 403),
        (True, "worker.example", 200),
        (False, "localhost", 404),
    ],
)
def test_users_words_are_served_under_a_local_name_only_unless_the_settings_say_otherwise(status_page, host, status):
    with serving(MonitoringSettings(listen="127.0.0.1:0", status_page=status_page), Stats()) as url:
        statuses = [get(url + path, Host=host)[0] for path in ("/", "/status.json", "/metrics", "/healthz")]
    assert statuses == [status, status, 200, 200]


def test_a_visitor_from_another_address_is_refused_the_page_whatever_name_it_gives():
    with serving(ANY_PORT, Stats()) as url:
        server = "127.0.0.1", int(url.rpartition(":")[2])
        with socket.create_connection(server, source_address=("127.0.0.2", 0)) as visitor:
            visitor.sendall(b"GET /status.json HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert visitor.makefile().readline() == "HTTP/1.0 403 Forbidden\n"


def status_of(url, version, header):
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as visitor:
        visitor.sendall(f"GET /status.json {version}\r\nHost: localhost\r\n{header}\r\n\r\n".encode())
        return int(visitor.makefile().readline().split()[1])


@pytest.mark.parametrize(
    "header",
    [
        "Forwarded: for=192.0.2.1",
        "X-Forwarded-For: 127.0.0.1",
        "x-forwarded-proto: https",
        "X-Forwarded-Host:",
        "X_Forwarded_For: 192.0.2.1",
        "X-Real-IP: 192.0.2.1",
        "Via: 1.1 gateway",
        "True-Client-IP: 192.0.2.1",
        "CF-Connecting-IP: 192.0.2.1",
        "X-Envoy-External-Address: 192.0.2.1",
        "X-Original-URI: /status.json",
        "X-Request-Id: 7",
        "l5d-client-id: web",
        "Not a header\r\nX-Forwarded-For: 192.0.2.1",
    ],
)
def test_a_request_that_a_proxy_has_marked_is_not_local(header):
    with serving(ANY_PORT, Stats()) as url:
        assert status_of(url, "HTTP/1.1", header) == 403


def test_a_request_as_nginx_forwards_it_is_not_local_and_a_browsers_is():
    browser = "Connection: keep-alive\r\nSec-Fetch-Site: same-origin\r\nReferer: http://localhost/\r\nDNT: 1"
    with serving(ANY_PORT, Stats()) as url:
        assert [status_of(url, "HTTP/1.0", "Connection: close"), status_of(url, "HTTP/1.1", browser)] == [403, 200]


@pytest.mark.parametrize(("status_page", "status"), [(None, 403), (True, 200)])
def test_a_proxy_reaches_metrics_and_probes_and_the_page_if_it_is_public(status_page, status):
    with serving(MonitoringSettings(listen="127.0.0.1:0", status_page=status_page), Stats()) as url:
        statuses = [get(url + path, Via="1.1 gateway")[0] for path in ("/", "/metrics", "/healthz")]
    assert statuses == [status, 200, 200]


def test_only_the_pages_own_files_are_served():
    with serving(ANY_PORT, Stats()) as url:
        assert [get(url + path)[0] for path in ("/page.js", "/../server.py")] == [200, 404]
