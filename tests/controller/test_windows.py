"""Maintenance windows, and how the controller's policies reach its pods."""

from datetime import UTC, datetime

import pytest

from dunnage import DunnageError
from dunnage.controller.manager.pods import manifest_of
from dunnage.crd import install
from dunnage.crd.policies import as_argument, from_argument
from dunnage.crd.summary import standing_of
from dunnage.crd.windows import next_opening, parse_window
from dunnage.definition.policies import Policy
from tests.controller.test_deciding import PLAN, World, deployed

SATURDAY_NIGHT = [{"days": ["Sat"], "start": "22:00", "end": "04:00", "timeZone": "Europe/Berlin"}]
OPENING = datetime(2030, 1, 5, 21, tzinfo=UTC)  # the world begins on Tuesday, the first


@pytest.mark.parametrize(
    ("window", "now", "opens"),
    [
        ("Sat 22:00-04:00 Europe/Berlin", "01-05 20:59", "01-05 21:00"),
        ("Sat 22:00-04:00 Europe/Berlin", "01-06 02:59", "01-06 02:59"),  # Sunday, still open
        ("Sat 22:00-04:00 Europe/Berlin", "01-06 03:00", "01-12 21:00"),
        ("Sat 22:00-04:00 Europe/Berlin", "07-01 00:00", "07-06 20:00"),
        ("Sun 02:00-03:00 Europe/Berlin", "03-30 00:00", "04-07 00:00"),  # that hour is skipped
        ("Sun 02:00-03:00 Europe/Berlin", "10-27 01:30", "10-27 01:30"),  # that hour repeats
        ("Mon 06:00-08:00 Pacific/Auckland", "01-06 12:00", "01-06 17:00"),
        ("fri-mon 00:00-00:00", "01-07 23:59", "01-07 23:59"),
        ("fri-mon 00:00-00:00", "01-08 00:00", "01-11 00:00"),
        ("09:00-10:00", "01-01 10:00", "01-02 09:00"),
    ],
)
def test_the_next_opening(window, now, opens):
    now, opens = (datetime.fromisoformat(f"2030-{each}Z") for each in (now, opens))
    assert next_opening([parse_window(window)], now) == opens


@pytest.mark.parametrize("text", ["", "Sat", "Sax 01:00-02:00", "24:00-01:00", "01:00-02:00 Mars"])
def test_a_bad_window_is_refused(text):
    with pytest.raises(DunnageError, match="is not a maintenance window"):
        parse_window(text)


def test_an_unknown_time_zone_stalls_the_package():
    world = World(maintenanceWindows=[SATURDAY_NIGHT[0] | {"timeZone": "../Berlin"}])
    world.settle()
    assert (world.shown, world.pods) == ("InvalidSpec Stalled", {})


def test_an_approved_plan_sleeps_until_the_window_and_keeps_its_approval():
    world = World(approval="manual", maintenanceWindows=SATURDAY_NIGHT)
    world.finish("awaiting-approval", plan_digest=PLAN, counts={"create": 1})
    world.edit(approvedPlan=PLAN)
    assert world.finish("awaiting-window", counts={"create": 1}).wake == OPENING
    assert (world.shown, world.status.next_window) == ("AwaitingWindow Reconciling", OPENING)
    assert "at 2030-01-05 21:00 UTC: 1 to create" in world.status.condition("Ready").message
    assert standing_of(world.package).state == "awaiting-window"
    world.wait()
    assert (world.status.run.purpose, world.status.run.approved) == ("deploy", PLAN)
    world.finish(plan_digest=PLAN)
    assert (world.shown, world.status.next_window) == ("Deployed Ready", None)


def test_drift_is_still_checked_while_its_correction_waits_and_a_deletion_waits_too():
    world = deployed(drift="correct", deletionPolicy="destroy", maintenanceWindows=SATURDAY_NIGHT)
    world.wait()
    world.finish("awaiting-window", drift="db: thing changed")
    assert world.shown == "Deployed Ready Drifted"
    assert "2030-01-05 21:00" in world.status.condition("Drifted").message
    assert world.wait() < 700
    world.finish("unchanged")
    world.delete()
    assert world.finish("awaiting-window", counts={"delete": 1}).wake == OPENING
    assert world.metadata["finalizers"]
    world.edit(maintenanceWindows=[])
    assert world.status.run.purpose == "remove"


def test_the_controllers_policies_reach_each_pod_outside_the_spec():
    policies = (Policy(name="org", files={"it.rego": "package main"}),)
    running = install.deployment("kit", policies=as_argument(policies))
    world = World()
    world.settle()
    pod = manifest_of(
        world.package, world.status.run, "kit", "", install.flag_of(running, "--policies")
    )
    flag, _, packed = pod["spec"]["containers"][0]["args"][-1].partition("=")
    assert (flag, from_argument(packed)) == ("--policies", policies)
    with pytest.raises(DunnageError, match="damaged"):
        from_argument(packed[:-8])
