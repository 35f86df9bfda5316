"""Takes the picture of the status page for the docs: python -m tests.monitoring.picture

It runs a real worker on a local Kafka, sends it made-up tickets for a minute, and labels some of its answers.
"""

import json
import math
import random
import subprocess
import sys
import time
from contextlib import closing
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

from confluent_kafka import Consumer

from tests.broker.cluster import Cluster
from tests.broker.local import LocalKafka
from tests.monitoring.tickets import tickets
from tests.monitoring.visitors import chromium, get, status_page
from tests.ports import free_ports
from tests.waiting import eventually

PICTURE = Path(__file__).parents[2] / "docs/status-page.png"
BAD = {200: '{"text": "my parcel', 700: '{"text": "refund", "amount": "a lot"}'}  # by turn
SETTINGS = """
fields = {{ text = "text", channel = "category", amount = "number" }}
snapshots.every = "15s"
monitoring.listen = "127.0.0.1:{port}"

[kafka]
brokers = ["{broker}"]
group = "routing"
labelled = ["tickets.labelled"]
unlabelled = ["tickets"]
predictions = "routes"
"""


def send(cluster, done):
    stream, chance, asked, producer = enumerate(tickets(200_000)), random.Random(0), {}, cluster.producer()
    for _, ticket in islice(stream, 60):
        producer.produce("tickets.labelled", json.dumps(ticket))
    with closing(Consumer(cluster.options | {"group.id": "agents", "auto.offset.reset": "earliest"})) as routes:
        routes.subscribe(["routes"])
        for turn in count():
            for id, ticket in islice(stream, int(chance.gauss(35 + 12 * math.sin(turn / 110), 5))):
                asked[id] = ticket
                producer.produce("tickets", json.dumps(ticket | {"id": id, "label": None}))
            for answer in (json.loads(message.value()) for message in routes.consume(1000, 0)):
                if chance.random() < 0.1:
                    producer.produce("tickets.labelled", json.dumps(asked[answer["id"]] | {"prediction": answer}))
            if turn in BAD:
                producer.produce("tickets", BAD[turn])
            producer.flush()
            if done.wait(0.05):
                return


def photograph(cluster, url):
    eventually(lambda: get(f"{url}/readyz")[0] == 200, timeout=300, ignoring=OSError)
    sender = Thread(target=send, args=(cluster, done := Event()), daemon=True)
    sender.start()
    time.sleep(75)
    with chromium() as browser, status_page(browser, url) as page:
        page.get_by_text("Reading the model.").first.wait_for(state="detached")
        page.screenshot(path=PICTURE, full_page=True)
    done.set()
    sender.join()


if __name__ == "__main__":
    with TemporaryDirectory() as folder, LocalKafka(folder) as kafka:
        cluster, [port] = Cluster(kafka.brokers), free_ports(1)
        for topic in ("tickets.labelled", "tickets", "routes", "routes.dead-letters"):
            cluster.create(topic)
        (settings := Path(folder, "streamnb.toml")).write_text(SETTINGS.format(broker=kafka.address(), port=port))
        with subprocess.Popen([sys.executable, "-m", "streamnb", "run", "-c", settings]) as worker:
            try:
                photograph(cluster, f"http://127.0.0.1:{port}")
            finally:
                worker.terminate()
