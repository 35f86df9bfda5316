import socket
import tempfile

import pytest

from streamnb.errors import StreamNBError
from streamnb.runtime.identity import replica_name


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def test_siblings_from_identical_settings_get_different_names_and_a_restart_its_old_one():
    with replica_name("g", "a") as first, replica_name("other", "a") as stranger:
        with replica_name("g", "a") as second:
            assert (first, second, stranger) == ("a", "a.2", "a")
        with replica_name("g", "a") as restarted:
            assert restarted == "a.2"


def test_the_default_is_the_hosts_name_in_the_letters_that_kafka_allows(monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "Zoë's laptop")
    with replica_name("g", None) as name:
        assert name == "Zo--s-laptop"


def test_a_missing_temporary_folder_is_explained(tmp_path):
    tmp_path.rmdir()
    with pytest.raises(StreamNBError, match="Set TMPDIR"), replica_name("g", None):
        pass
