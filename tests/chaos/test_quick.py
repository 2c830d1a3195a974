"""A few trials of `make chaos-terraform`. Their checks hold wherever the fault lands."""

import shutil
import subprocess

import pytest

from tests.chaos.suite import UNSHARE, open_suite
from tests.chaos.trials import Trial

pytestmark = pytest.mark.slow

# Each comes in the middle of an apply.
TRIALS = (
    "remove/two-sigints/10",
    "fix/kill-dunnage/2",
    "upgrade/sigterm/54",
    "deploy/full-disk/6",  # the engine can write its state to no file
    "deploy/kill-engine/12",  # it loses an object, and leaves its provider running
    "bootstrap/store-away/34",  # the backend misses a state, and keeps a lock
)


def test_nothing_is_lost(programs):
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("needs Linux, and the right to make a mount namespace")
    outcomes = []
    with open_suite() as suite:
        suite.run(map(Trial.named, TRIALS), 1, outcomes.append)
    failed = [each.explain() for each in outcomes if each.failure]
    assert not failed, "\n\n".join(failed)
    assert len(outcomes) == len(TRIALS)
    assert sum(bool(each.phase) for each in outcomes) > len(TRIALS) / 2, "the faults come too late"
