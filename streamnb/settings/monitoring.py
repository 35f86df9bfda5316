"""The [monitoring] settings: where metrics and the status page are served, and how logs are written."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BeforeValidator, field_validator

from streamnb.settings.model import Duration, Section

ADDRESS = re.compile(r"(?:\[(?P<v6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+)):(?P<port>\d{1,5})")

Lowered = BeforeValidator(lambda value: str(value).strip().lower())


class MonitoringSettings(Section):
    listen: str = "127.0.0.1:9464"  # or "off"
    status_page: bool | None = None  # it shows users' words, so by default it is shown to this machine only
    stuck_after: Duration = timedelta(minutes=5)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], Lowered] = "info"
    log_format: Annotated[Literal["auto", "json", "text"], Lowered] = "auto"  # auto: text on a terminal, else JSON

    @property
    def address(self) -> tuple[str, int] | None:
        match = ADDRESS.fullmatch(self.listen)
        return (match["v6"] or match["host"], int(match["port"])) if match else None

    @field_validator("listen")
    @classmethod
    def _is_an_address(cls, listen: str) -> str:
        match = ADDRESS.fullmatch(listen)
        if listen != "off" and not (match and int(match["port"]) < 1 << 16):
            raise ValueError('should be a host and a port, such as "127.0.0.1:9464" or "0.0.0.0:9464", or "off"')
        return listen
