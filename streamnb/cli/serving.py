"""What the long-running commands share: logging, signals, and the monitoring server."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamnb.monitoring.metrics import CurrentEngine
    from streamnb.runtime.lifecycle import Lifecycle
    from streamnb.settings.load import Settings


def serve(
    settings: "Settings", lifecycle: "Lifecycle", run: Callable[[], None], engine: "CurrentEngine" = lambda: None
) -> None:
    """Call `run`, which must return once SIGTERM or SIGINT has stopped the lifecycle."""
    from streamnb.monitoring.logs import configure_logging
    from streamnb.monitoring.server import serving

    configure_logging(settings.monitoring)
    lifecycle.stop_on_signals()
    with serving(settings.monitoring, lifecycle.stats, engine):
        run()
