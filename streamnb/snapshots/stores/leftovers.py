"""Both stores write through a temporary folder, which stays behind if the process is killed."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

ABANDONED_AFTER = 3600  # seconds; a younger folder may hold another replica's write in progress


def remove_leftovers(parent: Path, prefix: str) -> None:
    for folder in parent.glob(f"{prefix}*"):
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < time.time() - ABANDONED_AFTER:
                shutil.rmtree(folder, ignore_errors=True)
