"""What the stats add up to: whether the process should be restarted, and whether it is serving."""

import time
from datetime import timedelta

from streamnb.stats import Stats


def why_unhealthy(stats: Stats, stuck_after: timedelta) -> str | None:
    """Only a stuck loop counts. A restart would not mend a broker or a store."""
    silence = time.monotonic() - stats.alive_at
    return f"the loop has not turned for {silence:.0f} s" if silence > stuck_after.total_seconds() else None


def why_unready(stats: Stats, stuck_after: timedelta) -> str | None:
    waiting_for = stats.waiting_for
    return why_unhealthy(stats, stuck_after) or (f"waiting for {waiting_for}" if waiting_for else None)


def latency_percentiles(stats: Stats) -> dict[int, float]:
    latencies = sorted(stats.latencies)
    return {rank: latencies[(len(latencies) * rank - 1) // 100] for rank in (50, 90, 99) if latencies}
