import os
from pathlib import Path

from hypothesis import HealthCheck, settings

# Set before numba is imported, and inherited by every process that a test starts.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parent.parent / ".local" / "checked-kernels"))

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
