"""A worker that learns from a real PostgreSQL table, through real Debezium, under each replica identity."""

import json
import random
import uuid
from types import SimpleNamespace

import pytest

from streamnb.wire.decode.debezium import UNAVAILABLE
from tests.broker.debezium import debezium, postgres
from tests.model.made_up import TEXT, counts, trained
from tests.waiting import eventually

# PostgreSQL stores a value apart from its row only if it is large even when compressed.
LONG = " ".join(["invoice", *map(str, random.Random(0).sample(range(10**9), 1000))])
IDENTITIES = {"whole": "FULL", "bare": "DEFAULT", "indexed": "USING INDEX indexed_ref_key"}
SNAPSHOT = [(1, "refund please", "billing"), (2, "it crashed", "technical")]
CHANGES = [
    f"INSERT INTO {{}} VALUES (3, 'A-3', '{LONG}', NULL)",
    "UPDATE {} SET label = 'billing' WHERE id = 3",  # the long text is not logged
    "INSERT INTO {} VALUES (4, 'A-4', 'late parcel', 'billing')",
    "UPDATE {} SET label = 'shipping' WHERE id = 4",
    "UPDATE {} SET id = 11 WHERE id = 1",
    "UPDATE {} SET ref = 'B-2', text = 'it froze' WHERE id = 2",
    "INSERT INTO {} VALUES (5, 'A-5', 'lost box', 'shipping')",
    "UPDATE {} SET id = 15, text = 'lost crate' WHERE id = 5",
    "DELETE FROM {} WHERE id = 4",
    "INSERT INTO {} VALUES (99, 'last', 'my parcel', NULL)",
]
# A delete brings a tombstone. A change of the replica identity's columns is a delete and a create.
RECORDS = {"whole": 17, "bare": 17, "indexed": 15}


@pytest.fixture(scope="module")
def topics(cluster, tmp_path_factory):
    """By table, the topic that holds its snapshot and all its changes."""
    prefix = f"db{uuid.uuid4().hex[:8]}"
    topics = {table: cluster.create(f"{prefix}.public.{table}", partitions=3) for table in IDENTITIES}
    with postgres() as database:
        for table, identity in IDENTITIES.items():
            database.run(
                f"CREATE TABLE {table} (id int PRIMARY KEY, ref text UNIQUE NOT NULL, text text NOT NULL, label text)",
                f"ALTER TABLE {table} REPLICA IDENTITY {identity}",
                *(f"INSERT INTO {table} VALUES ({id}, 'A-{id}', '{text}', '{label}')" for id, text, label in SNAPSHOT),
            )
        with debezium(database, cluster.brokers, prefix, tmp_path_factory.mktemp("debezium")):
            database.run(*(change.format(table) for table in IDENTITIES for change in CHANGES))

            def sizes():
                return {table: len(cluster.read(topic)) for table, topic in topics.items()}

            eventually(lambda: sizes() == RECORDS, what=sizes)
    return topics


@pytest.fixture
def learn_from(deploy, topics):
    """The counts that a worker ends with, and its dead letters by the id of their row."""

    def run(table, **event):
        settings = {f"event.{name}": value for name, value in {"root": "after", **event}.items()}
        settings |= {"kafka.labelled": [topics[table]], "kafka.unlabelled": [topics[table]]}
        site = deploy(partitions=1, settings=settings | {"fields.channel": None, "fields.order_total": None})
        worker = site.embed()
        site.settle()
        worker.stop()
        letters = {json.loads(letter["original"])["after"]["id"]: letter for letter in site.answers(site.dead)}
        return worker.worker.engine.model, letters

    return run


def assert_knows(model, *rows):
    clean = trained(TEXT, [{"text": text, "label": label} for text, label in rows], method="textbook")
    assert counts(SimpleNamespace(_model=model)) == counts(clean)


@pytest.mark.parametrize("id", ["id", "@key.id", "@key"])
def test_with_whole_rows_each_counts_once_as_it_last_stood(learn_from, id):
    model, letters = learn_from("whole", id=id)

    assert letters == {}
    assert_knows(
        model,
        *[("refund please", "billing"), ("it froze", "technical"), (LONG, "billing")],
        *[("late parcel", "shipping"), ("lost crate", "shipping")],
    )


@pytest.mark.parametrize("table", ["bare", "indexed"])
def test_without_whole_rows_an_update_is_a_dead_letter_that_names_the_remedy(learn_from, table):
    model, letters = learn_from(table)

    assert UNAVAILABLE in letters[3]["message"]
    assert {letters[id]["cause"] for id in (2, 4)} == {"refused_correction"}
    assert all("REPLICA IDENTITY FULL" in letter["message"] for letter in letters.values())
    assert model.summary().classes["technical"] == 1
    assert model.summary().classes["billing"] == 2


def test_added_updates_follow_a_new_label_and_a_new_key_and_learn_no_placeholder(learn_from):
    model, letters = learn_from("bare", updates="add")

    assert list(letters) == [3]
    assert_knows(
        model,
        *[("refund please", "billing"), ("late parcel", "shipping")],
        *[("it crashed", "technical"), ("it froze", "technical")],  # with other values, a row is another event
        *[("lost box", "shipping"), ("lost crate", "shipping")],
    )
