"""Finds the store that the settings name."""

from pathlib import Path
from urllib.parse import quote

from streamnb.settings.snapshots import SnapshotSettings
from streamnb.snapshots.stores.folder import Folder
from streamnb.snapshots.stores.store import Store


def open_store(settings: SnapshotSettings, group: str | None) -> Store:
    """Each group has a folder of its own. Snapshots made with no group lie beside those folders."""
    folder = quote(group or "", safe="")
    if folder.startswith("."):
        folder = "%2E" + folder[1:]
    if settings.in_s3:
        from streamnb.snapshots.stores.s3 import Bucket

        return Bucket(settings, folder)
    return Folder(Path(settings.location, folder))
