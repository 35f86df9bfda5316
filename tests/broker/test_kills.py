"""The fault suite's short form, first half: death at each step."""

import pytest

from tests.broker.faults import SETTINGS, Storm
from tests.broker.launcher import SNAPSHOT_STEPS, TURN_STEPS


def test_a_worker_killed_at_each_step_of_a_turn_loses_and_doubles_nothing(deploy):
    Storm(deploy(settings=SETTINGS), workers=1, rate=300).run([f"kill at {step}" for step in TURN_STEPS])


def test_a_worker_killed_at_each_step_of_a_snapshot_counts_no_label_twice(deploy):
    faults = [f"kill at {step}" for step in SNAPSHOT_STEPS] + ["snapshot truncated", "snapshot bit flipped"]
    Storm(deploy(settings=SETTINGS), workers=1, rate=300).run(faults)


def test_the_suite_fails_when_transactions_are_off(deploy):
    storm = Storm(deploy(settings=SETTINGS), workers=1, rate=300, transactions=False)
    with pytest.raises(AssertionError, match=r"\d+ doubled"):
        storm.run(["kill at offsets-sent"])
