"""One stream of structured logs on standard error, for streamnb and the libraries under it."""

import logging
import sys
from time import monotonic

import structlog
from structlog.typing import Processor

from streamnb.settings.monitoring import MonitoringSettings

QUIET_FOR = 30.0  # seconds before a library may repeat itself
REMEMBERED = 1000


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
    handler.addFilter(_Repeats())
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*common, structlog.stdlib.add_logger_name, structlog.stdlib.ExtraAdder(["repeats"])],
            processor=renderer,
        )
    )
    # Libraries speak one level more quietly. At their own debug level they would print requests, and so credentials.
    libraries = {logging.DEBUG: logging.INFO, logging.INFO: logging.WARNING}.get(level, level)
    logging.basicConfig(handlers=[handler], level=libraries, force=True)
    logging.captureWarnings(True)
    logging.getLogger("streamnb").setLevel(level)
    structlog.configure(
        processors=[*common, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logging.getLogger("streamnb"),
    )


class _Repeats(logging.Filter):
    """With a broker down, kafka-python reports every attempt to reconnect. Let one through, and count the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[tuple[str, int, str], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name == "streamnb":
            return True
        key, now = (record.pathname, record.lineno, str(record.msg)), monotonic()
        quiet_until, repeats = self._seen.get(key, (now, 0))
        if now < quiet_until:
            self._seen[key] = quiet_until, repeats + 1
            return False
        if len(self._seen) >= REMEMBERED:
            self._seen.clear()
        self._seen[key] = now + QUIET_FOR, 0
        if repeats:
            record.repeats = repeats
        return True
