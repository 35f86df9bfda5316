import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from streamnb.snapshots.catalog import Catalog
from streamnb.snapshots.entries import Entry
from tests.snapshots.replica import files_of, settings_for, store_at, truncate

NOW = datetime(2030, 6, 20, 12, tzinfo=UTC)


@pytest.fixture
def catalog(folder):
    catalog = Catalog.of(settings_for({**folder, "keep": 3, "keep_days": 4}))
    Path(catalog.store.location).mkdir(parents=True)
    return catalog


def place(catalog, generation, position, hours_ago=0):
    entry = Entry(generation, position, NOW - timedelta(hours=hours_ago), position, "one")
    Path(catalog.store.location, entry.name).touch()
    return entry


def ids(catalog):
    return [entry.id for entry in catalog.entries()]


def test_the_newest_is_decided_by_generation_then_progress_and_never_by_a_clock(catalog):
    place(catalog, 0, 900, hours_ago=-5)
    place(catalog, 1, 20)
    place(catalog, 1, 100, hours_ago=5)
    assert ids(catalog) == ["1-100", "1-20", "0-900"]


def test_retention_keeps_the_newest_few_and_the_last_of_each_recent_day(catalog):
    entries = [place(catalog, 0, 1000 - hours, hours) for hours in range(200)]
    catalog.prune(entries[0])
    assert [f"{entry.time:%d %H}" for entry in catalog.entries()] == [
        *("20 12", "20 11", "20 10"),
        *("19 23", "18 23", "17 23", "16 23"),
    ]


def test_the_newest_few_are_kept_however_old_until_keep_days_after_they_were_replaced(catalog):
    for position in range(3):
        place(catalog, 0, position, hours_ago=9000)
    place(catalog, 0, 3, hours_ago=95)
    catalog.prune(place(catalog, 0, 4))
    assert ids(catalog) == ["0-4", "0-3", "0-2"]

    Path(catalog.store.location, catalog.entries()[0].name).unlink()
    catalog.prune(place(catalog, 0, 4, hours_ago=-1))
    assert ids(catalog) == ["0-4", "0-3"]


def test_the_last_state_before_a_rollback_goes_keep_days_later(catalog):
    place(catalog, 0, 7, hours_ago=500)
    kept = {}
    for hour in range(0, 150, 3):
        catalog.prune(place(catalog, 1, hour, hours_ago=-hour))
        kept[hour] = "0-7" in ids(catalog)
    assert all(kept[hour] for hour in kept if hour < 4 * 24)
    assert not any(kept[hour] for hour in kept if hour >= 5 * 24)


@pytest.mark.parametrize(("damaged", "left"), [(0, [30]), (1, [20]), (3, [30, 20, 10])])
def test_an_idle_worker_deletes_old_snapshots_but_never_the_last_good_one(folder, damaged, left):
    settings = settings_for(folder)
    store_at(settings, 10, 20, 30)
    for path in files_of(settings):
        path.rename(path.with_name(re.sub(r"\d{8}T", "20200101T", path.name)))
    for path in files_of(settings)[:damaged]:
        truncate(path)

    Catalog.of(settings).prune_while_idle()

    assert [entry.learned for entry in Catalog.of(settings).entries()] == left


@pytest.mark.parametrize("idle_hours", [0, 9000])
def test_the_last_state_before_a_rollback_is_kept_so_that_it_can_be_undone(catalog, idle_hours):
    for position in range(5):
        place(catalog, 0, position, idle_hours)
        latest = place(catalog, 1, position)
    catalog.prune(latest)
    assert ids(catalog) == ["1-4", "1-3", "1-2", "0-4"]


def test_a_late_replica_deletes_nothing_of_a_newer_generation_nor_its_own_write(catalog):
    for position in range(5):
        place(catalog, 1, position)
    place(catalog, 0, 9)
    catalog.prune(place(catalog, 0, 7))
    assert ids(catalog) == ["1-4", "1-3", "1-2", "1-1", "1-0", "0-9", "0-7"]


def test_other_files_are_neither_listed_nor_deleted(catalog):
    strangers = [Path(catalog.store.location, name) for name in ("notes.txt", "0-1.safetensors")]
    strangers.append(Path(catalog.store.location, "000000-000000000001-99999999T999999Z-1-one.safetensors"))
    for path in strangers:
        path.touch()
    catalog.prune(place(catalog, 0, 1))
    assert ids(catalog) == ["0-1"]
    assert all(path.exists() for path in strangers)


def test_a_snapshot_of_abandoned_settings_that_read_further_goes_and_the_live_one_stays(folder):
    live, abandoned = settings_for(folder), settings_for(folder, event={"no_label": ["x"]})
    store_at(live, 2)
    store_at(abandoned, 40)
    store_at(live, 4)
    for path, day in zip(files_of(live), (2, 3, 1), strict=True):
        path.rename(path.with_name(re.sub(r"\d{8}T", f"2020010{day}T", path.name)))

    Catalog.of(live).prune_while_idle()

    assert [entry.learned for entry in Catalog.of(live).entries()] == [4]
