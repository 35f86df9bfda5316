import json
from pathlib import Path
from urllib.request import Request, urlopen
from uuid import uuid4

import pytest

from streamnb.settings.snapshots import SnapshotSettings
from streamnb.snapshots.stores.location import open_store
from streamnb.snapshots.stores.store import StoreUnavailable
from tests.ports import free_ports
from tests.programs import running
from tests.waiting import eventually

KEYS = {"access_key_id": "tester", "secret_access_key": "not-a-real-secret"}


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    """[snapshots] settings for a bucket on a real S3 server."""
    folder = tmp_path_factory.mktemp("seaweedfs")
    credentials = [{"accessKey": KEYS["access_key_id"], "secretKey": KEYS["secret_access_key"]}]
    identity = {"name": "tester", "credentials": credentials, "actions": ["Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = {
        **ports,
        "dir": folder,
        "ip": "127.0.0.1",
        "master.peers": "none",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.minFreeSpace": "0",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
    }
    settings = {"location": "s3://models", "endpoint": f"http://127.0.0.1:{ports['s3.port']}", **KEYS}
    with running("weed", "server", *(f"-{name}={value}" for name, value in options.items()), log=folder / "log"):
        make_bucket = Request(f"http://127.0.0.1:{ports['filer.port']}/buckets/models/", method="POST")
        eventually(lambda: urlopen(make_bucket), ignoring=OSError)
        eventually(lambda: open_store(SnapshotSettings(**settings), None).sizes() == {}, ignoring=StoreUnavailable)
        yield settings
    for port in ports.values():
        for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            leftover.unlink()


@pytest.fixture
def bucket(seaweedfs):
    return {**seaweedfs, "location": f"s3://models/{uuid4()}"}


@pytest.fixture
def folder(tmp_path):
    return {"location": str(tmp_path / "snapshots")}


@pytest.fixture(params=["folder", "bucket"])
def anywhere(request):
    return request.getfixturevalue(request.param)
