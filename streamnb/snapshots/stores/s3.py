"""Snapshots in an S3 bucket. A file passes through a temporary folder, so that it is never whole in memory."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import S3Store

from streamnb.settings.snapshots import SnapshotSettings
from streamnb.snapshots import format
from streamnb.snapshots.format import Snapshot
from streamnb.snapshots.stores.leftovers import remove_leftovers
from streamnb.snapshots.stores.store import SnapshotDeleted, StoreUnavailable

STAGING_PREFIX = "streamnb-snapshot-"
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")  # the first that is set counts


class Bucket:
    def __init__(self, settings: SnapshotSettings, folder: str) -> None:
        bucket, _, prefix = settings.location.removeprefix("s3://").partition("/")
        prefix = "/".join(filter(None, [*prefix.split("/"), folder]))
        self.location = f"s3://{bucket}/{prefix}"
        self._prefix = f"{prefix}/" if prefix else ""
        # obstore starts from the AWS_* variables, so each one that would override an explicit setting is set here too.
        endpoint = settings.endpoint or next(filter(None, map(os.environ.get, ENDPOINT_VARIABLES)), "")
        config: dict[str, Any] = {"region": settings.region} if settings.region else {}
        if endpoint:
            config |= {"endpoint": endpoint, "aws_endpoint_url_s3": endpoint}
        if settings.endpoint:
            config |= {"virtual_hosted_style_request": False, "s3_express": False}
        if settings.access_key_id and settings.secret_access_key:
            keys = {
                "access_key_id": settings.access_key_id.get_secret_value(),
                "secret_access_key": settings.secret_access_key.get_secret_value(),
                "token": None,  # only a credential provider can say that there is none
                "expires_at": None,
            }
            config |= {"credential_provider": lambda: keys, "skip_signature": False}
        with self._translate_errors("reach"):
            self._store = S3Store(
                bucket,
                client_options={
                    "allow_http": endpoint.lower().startswith("http://"),
                    "timeout": timedelta(minutes=30),  # for a whole download; a stall ends much sooner
                    "read_timeout": timedelta(seconds=30),
                },
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=20)},
                **config,
            )

    def sizes(self) -> dict[str, int]:
        with self._translate_errors("list"):
            listed = self._store.list_with_delimiter(self._prefix or None)["objects"]
        return {each["path"].removeprefix(self._prefix): each["size"] for each in listed}

    def read(self, name: str) -> Snapshot:
        with self._translate_errors("read"), _staging_folder() as folder:
            try:
                download = self._store.get(self._prefix + name)
            except FileNotFoundError:
                raise SnapshotDeleted(name) from None
            with (path := Path(folder, name)).open("wb") as file:
                file.writelines(download)
            return format.read(path, f"Snapshot {name}")

    def write(self, name: str, snapshot: Snapshot) -> None:
        with self._translate_errors("write"), _staging_folder() as folder:
            format.write(path := Path(folder, name), snapshot)
            self._store.put(self._prefix + name, path, max_concurrency=4)

    def read_bytes(self, name: str) -> bytes | None:
        with self._translate_errors("read"), suppress(FileNotFoundError):
            return bytes(self._store.get(self._prefix + name).bytes())
        return None

    def write_bytes(self, name: str, content: bytes) -> None:
        with self._translate_errors("write"):
            self._store.put(self._prefix + name, content)

    def delete(self, name: str) -> None:
        with self._translate_errors("delete"), suppress(FileNotFoundError):
            self._store.delete(self._prefix + name)

    @contextmanager
    def _translate_errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            raise StoreUnavailable(
                f"Cannot {verb} snapshots in {self.location}: {_safe_summary(error)}.",
                "Check that the bucket exists, that the endpoint, region and keys under [snapshots] are right, "
                "and that the temporary folder has free space.",
            ) from None


def _staging_folder() -> TemporaryDirectory[str]:
    remove_leftovers(Path(gettempdir()), STAGING_PREFIX)
    return TemporaryDirectory(prefix=STAGING_PREFIX)


def _safe_summary(error: Exception) -> str:
    """S3's own code if it gave one. The rest of its reply can repeat a key or a session token."""
    if code := re.search(r"<Code>(\w+)</Code>", str(error)):
        return f"the server answered {code[1]}"
    return re.split("[\n<]", str(error))[0].rstrip(" .:")
