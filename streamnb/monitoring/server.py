"""The small web server behind /metrics, /healthz, /readyz and the status page."""

import re
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import orjson
import structlog
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from streamnb.monitoring.health import why_unhealthy, why_unready
from streamnb.monitoring.metrics import CurrentEngine, Metrics
from streamnb.monitoring.ports import listening
from streamnb.monitoring.role import WORKER, Role
from streamnb.monitoring.status import Status
from streamnb.settings.monitoring import MonitoringSettings
from streamnb.stats import Stats

SCRIPTS = "page", "state", "tenants", "activity", "quality", "model", "charts", "elements", "formats"
PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in SCRIPTS},
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
LOCAL_NAME = re.compile(r"(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])(:\d+)?", re.IGNORECASE)
# Proxies and service meshes name their headers in many ways. Browsers and curl send none of these.
PROXY_HEADER = re.compile(r"^(x|cf|cdn|l5d|tailscale)[-_]|^via$|forward|proxy|[-_]ip$", re.IGNORECASE)
PRIVATE = (
    "The status page shows words from events, so it is served at localhost only, and not through a proxy.\n"
    "Forward the port, or set status_page = true under [monitoring].\n"
)

log = structlog.get_logger()


@contextmanager
def serving(
    settings: MonitoringSettings, stats: Stats, engine: CurrentEngine = lambda: None, role: Role = WORKER
) -> Iterator[str | None]:
    """Serve from a background thread. Yields the server's URL, or None if `listen` is "off"."""
    if settings.address is None:
        yield None
        return
    with listening(settings.address, role, partial(_Server, site=_Site(settings, stats, engine, role))) as server:
        threading.Thread(target=server.serve_forever, args=(0.25,), name="monitoring", daemon=True).start()
        log.info("Serving metrics and the status page", url=server.url)
        try:
            yield server.url
        finally:
            server.shutdown()


class _Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    kind: str = "text/plain"


class _Site:
    def __init__(self, settings: MonitoringSettings, stats: Stats, engine: CurrentEngine, role: Role) -> None:
        self.status = Status(stats, engine, settings.stuck_after, role)
        self._settings = settings
        self._stats = stats
        self._registry = CollectorRegistry()
        self._registry.register(Metrics(stats, engine, settings.stuck_after))
        ProcessCollector(registry=self._registry)

    def get(self, target: str, *, local: bool) -> _Reply:
        path, _, query = target.partition("?")
        if path in ("/healthz", "/readyz"):
            check = why_unhealthy if path == "/healthz" else why_unready
            problem = check(self._stats, self._settings.stuck_after)
            return _Reply(HTTPStatus.SERVICE_UNAVAILABLE if problem else HTTPStatus.OK, f"{problem or 'ok'}\n".encode())
        if path == "/metrics":
            return _Reply(HTTPStatus.OK, generate_latest(self._registry), "text/plain; version=0.0.4")
        if path not in (*PAGE, "/status.json") or self._settings.status_page is False:
            return _Reply(HTTPStatus.NOT_FOUND, b"Not found. There are /metrics, /healthz and /readyz.\n")
        if not (local or self._settings.status_page):
            return _Reply(HTTPStatus.FORBIDDEN, PRIVATE.encode())
        if path in PAGE:
            name, kind = PAGE[path]
            return _Reply(HTTPStatus.OK, (files("streamnb.monitoring") / "page" / name).read_bytes(), kind)
        status = self.status.report(dict(parse_qsl(query)).get("tenant", "").strip() or None)
        report = orjson.dumps(status, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
        return _Reply(HTTPStatus.OK, report, "application/json")


class _Server(ThreadingTCPServer):  # HTTPServer would look up its own name, which can hang
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, site: _Site) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.site = site
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}"

    def service_actions(self) -> None:
        self.site.status.sample()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a visitor who leaves early is no fault
            log.exception("A monitoring request failed")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        reply = self.server.site.get(self.path, local=self._is_local())
        self.send_response(reply.status)
        described = {"Content-Type": f"{reply.kind}; charset=utf-8", "Content-Length": str(len(reply.body))}
        for name, value in (described | HEADERS).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Probes and scrapes would drown the log."""

    def _is_local(self) -> bool:
        # The name matters too: any web site can point its own name at 127.0.0.1, and have a browser here read the page.
        from_here = self.client_address[0] in ("127.0.0.1", "::1", "::ffff:127.0.0.1")
        return from_here and LOCAL_NAME.fullmatch(self.headers.get("Host", "")) is not None and not self._is_forwarded()

    def _is_forwarded(self) -> bool:
        # By default nginx adds no header and names the host as it reached it, but it speaks HTTP/1.0.
        # A broken header line hides those after it, the proxy's own among them.
        marked = any(map(PROXY_HEADER.search, self.headers))
        return marked or self.request_version != "HTTP/1.1" or bool(self.headers.defects)
