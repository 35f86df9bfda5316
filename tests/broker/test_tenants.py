"""Tenants and tags on a worker, through the join, and on the status page."""

import json
import subprocess
import sys

from playwright.sync_api import expect

from streamnb.monitoring.server import serving
from streamnb.settings.monitoring import MonitoringSettings
from tests.broker.test_join import Joining
from tests.monitoring.visitors import chromium, figure, scrape, status_page
from tests.ports import free_ports

TENANTS = {"event.tenant": "channel"}


def write(site, topic, events):
    site.cluster.write(topic, [json.dumps(event).encode() for event in events])


def test_each_tenants_counts_survive_a_restart_and_equal_a_replay_of_its_own_events(deploy):
    site = deploy(settings=TENANTS)
    site.teach(600)
    site.ask(100)
    first = site.embed()
    site.answered(100)
    first.stop()
    site.teach(600, seed=2)
    site.ask(100)
    site.embed()
    assert len({(each["tenant"], each["learned"]) for each in site.answered(200)}) == 6
    site.finish()


def test_a_running_worker_forgets_a_tenant_and_a_recount_does_not_bring_it_back(deploy):
    site = deploy(settings=TENANTS | {"snapshots.every": "1s"})
    write(site, site.labels, [{"channel": name, "text": "hi", "label": "x"} for name in ("stays", "leaves", "stays")])
    worker = site.embed()
    worker.until(lambda: any(entry.learned == 3 for entry, _ in site.snapshots()))

    for command in (["forget", "--tenant", "leaves"], ["rollback", "--to", "start"]):
        model = worker.worker.engine.model
        subprocess.run([sys.executable, "-m", "streamnb", "snapshots", *command, "-c", site.file], check=True)
        worker.until(
            lambda old=model: worker.worker.engine.model is not old and worker.worker.engine.model.learned == 2
        )
        assert worker.worker.engine.model.largest(5) == {"stays": 2}


def test_the_join_keeps_tenants_ids_apart_and_carries_tags_and_answers_to_the_page(deploy):
    site = deploy(settings=TENANTS | {"model.method": None, "model.multilabel": True})
    join, names = Joining(site), ["acme", "<b>&co"]
    taught = [{"text": "card lost", "label": ["card"]}, {"text": "hello there", "label": []}] * 10
    write(site, site.labels, [event | {"channel": name} for name in names for event in taught])
    write(site, site.events, [{"id": 1, "channel": name, "text": "card lost"} for name in names])
    worker = site.embed()
    assert [each["labels"] for each in site.answered(2)] == [["card"], ["card"]]
    join.embed()
    write(
        site,
        join.feedback,
        [{"id": 1, "channel": "acme", "label": ["card"]}, {"id": 1, "channel": names[1], "label": ["fee", "card"]}],
    )
    worker.until(lambda: worker.worker.engine.model.quality().served.events == 2)

    settings = MonitoringSettings(listen=f"127.0.0.1:{free_ports(1)[0]}")
    with (
        serving(settings, worker.stats, lambda: worker.worker.engine) as url,
        chromium() as browser,
        status_page(browser, url) as page,
    ):
        expect(figure(page, "Served accuracy")).to_contain_text("50")
        page.get_by_role("link", name=names[1]).click()
        expect(page.locator("#classes")).to_contain_text("fee")
        page.locator("#tenant").fill("acme")
        page.locator("#tenant").press("Enter")
        expect(figure(page, "Served accuracy")).to_contain_text("100")
        expect(page.locator("main")).not_to_contain_text("fee ")
        metrics = scrape(url)
        assert metrics["streamnb_tenants"] == 2
        assert not any(word in str(metrics) for word in ("acme", "card"))
