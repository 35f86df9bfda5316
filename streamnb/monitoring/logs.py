"""One stream of structured logs on standard error, for streamnb and the libraries under it."""

import logging
import sys

import structlog
from structlog.typing import Processor

from streamnb.settings.monitoring import MonitoringSettings


def configure_logging(settings: MonitoringSettings) -> None:
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    as_text = settings.log_format == "text" or (settings.log_format == "auto" and sys.stderr.isatty())
    stamp = structlog.processors.TimeStamper("%H:%M:%S" if as_text else "iso", utc=not as_text)
    # Tracebacks are plain, because structlog's richer ones list local variables, and so passwords.
    common: list[Processor] = [structlog.stdlib.add_log_level, stamp, structlog.processors.format_exc_info]
    renderer: Processor = structlog.processors.JSONRenderer()
    if as_text:  # with repr, an escape sequence in a user's event cannot reach the terminal
        renderer = structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
        )

    # All goes through the standard library's handler, which survives a closed pipe or a full disk.
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*common, structlog.stdlib.add_logger_name],
            processor=renderer,
        )
    )
    # Below warnings a library may print its requests, and so credentials.
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.captureWarnings(True)
    logging.getLogger("streamnb").setLevel(level)
    structlog.configure(
        processors=[*common, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logging.getLogger("streamnb"),
    )
