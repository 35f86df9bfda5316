"""The ways a test visits the monitoring server: with a plain request, as Prometheus would, and in a browser."""

import os
from tempfile import TemporaryDirectory
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from prometheus_client.parser import text_string_to_metric_families

from streamnb.settings.monitoring import MonitoringSettings
from tests.programs import output_of

ANY_PORT = MonitoringSettings(listen="127.0.0.1:0")


def get(url, **headers):
    """The status and the body."""
    try:
        with urlopen(Request(url, headers=headers), timeout=60) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def scrape(url):
    """Each sample's value, by its name followed by its labels' values."""
    families = text_string_to_metric_families(get(f"{url}/metrics")[1])
    return {" ".join([each.name, *each.labels.values()]): each.value for family in families for each in family.samples}


def chromium(url, *options):
    quiet = ["quic", "gpu", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", "--virtual-time-budget=1000", *(f"--disable-{each}" for each in quiet)]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")  # so an outside asset could not load
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        return output_of("chromium", *flags, f"--user-data-dir={profile}", *options, url)
