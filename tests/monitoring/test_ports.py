import socket
import tempfile
from contextlib import ExitStack

import pytest

from streamnb.errors import StreamNBError
from streamnb.monitoring.role import Role
from streamnb.monitoring.server import serving
from streamnb.settings.monitoring import MonitoringSettings
from streamnb.stats import Stats
from tests.ports import two_free_ports_in_a_row

ORDERS = [("run", "join"), ("join", "run")]


@pytest.fixture
def port(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return two_free_ports_in_a_row()[0]


def listen(command, port, group="shop"):
    return serving(MonitoringSettings(listen=f"127.0.0.1:{port}"), Stats(), role=Role(command, group, {}))


def assert_refused(command, port, group="shop"):
    with pytest.raises(StreamNBError, match=r"in use.\nSet \[monitoring\] listen"), listen(command, port, group):
        pass


@pytest.mark.parametrize(("first", "second"), ORDERS)
def test_the_command_that_starts_second_takes_the_next_port(first, second, port):
    with listen(first, port) as one, listen(second, port) as other:
        assert [one, other] == [f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port + 1}"]


@pytest.mark.parametrize(("first", "second"), ORDERS)
def test_a_second_replica_is_refused_with_or_without_the_other_command(first, second, port):
    with listen(first, port):
        assert_refused(first, port)
        with listen(second, port):
            assert_refused(first, port)
            assert_refused(second, port)


def test_another_groups_worker_is_a_stranger(port):
    with listen("run", port):
        assert_refused("join", port, group="bank")


def test_a_command_that_has_ended_or_moved_does_not_excuse_a_stranger(port):
    with ExitStack() as running:
        with listen("run", port):
            running.enter_context(listen("join", port))
        with socket.create_server(("127.0.0.1", port)):
            for command in ("run", "join"):
                with pytest.raises(StreamNBError, match=f"on port {port} of"), listen(command, port):
                    pass


def test_a_process_listens_where_it_is_told_though_no_lock_can_be_made(port, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with listen("join", port) as url:
        assert url == f"http://127.0.0.1:{port}"
