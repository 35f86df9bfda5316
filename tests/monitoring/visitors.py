"""The ways a test visits the monitoring server: with a plain request, as Prometheus would, and in a browser."""

from contextlib import closing, contextmanager
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from streamnb.settings.monitoring import MonitoringSettings
from tests.programs import program

ANY_PORT = MonitoringSettings(listen="127.0.0.1:0")

expect.set_options(timeout=60_000)


def get(url, **headers):
    """The status and the body."""
    try:
        with urlopen(Request(url, headers=headers), timeout=60) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def scrape(url):
    """Each sample's value, by its name followed by its labels' values. The basis comes last."""

    def key(sample):
        return " ".join([sample.name, *(sample.labels[name] for name in sorted(sample.labels, reverse=True))])

    families = text_string_to_metric_families(get(f"{url}/metrics")[1])
    return {key(each): each.value for family in families for each in family.samples}


@contextmanager
def chromium():
    """A headless browser that can reach nothing but loopback."""
    quiet = ["quic", "gpu", "background-networking", "component-update", "sync"]
    flags = ["--no-first-run", "--no-proxy-server", *(f"--disable-{each}" for each in quiet)]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    path = program("chromium")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=path, args=flags)) as browser,
    ):
        yield browser


@contextmanager
def status_page(browser, url, width=1280):
    """The page, once it has drawn a status. It must ask no other server, and its scripts must raise no error."""
    faults = []
    with closing(browser.new_page(viewport={"width": width, "height": 900})) as page:
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(f"{url}/") or faults.append(request.url))
        page.goto(url)
        expect(page.locator("main")).to_be_visible()
        yield page
    assert faults == []


def figure(page, name):
    """The large number of that name."""
    return page.locator(f'#figures dt:text-is("{name}") + dd')
