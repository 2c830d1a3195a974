"""The decision about one Package, with no cluster and a clock that the test moves."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from dunnage.controller.manager.cache import read_package
from dunnage.controller.manager.decide import Situation, decide
from dunnage.controller.manager.dependencies import Peer, peer_of
from dunnage.controller.manager.pods import manifest_of, read_pod
from dunnage.crd import names
from dunnage.crd.protocol import JobReport
from dunnage.errors import Problem

PLAN, OTHER_PLAN = ("sha256:" + digit * 64 for digit in "12")
RUNNING = {"running": {}}


class World:
    """One Package and its pods, kept as the API server would keep them."""

    def __init__(self, uid="u", **spec):
        self.now, self.peers, self.pods, self.events = datetime(2030, 1, 1, tzinfo=UTC), {}, {}, []
        self.metadata = {"name": "app", "namespace": "team", "uid": uid, "generation": 1}
        self.spec, self.stored = {"source": {"url": "oci://registry.invalid/app:1"}} | spec, {}

    @property
    def package(self):
        return read_package(self._whole())[0]

    @property
    def status(self):
        return self.package.status

    @property
    def shown(self):
        """The reason of Ready, and the conditions that are true."""
        true = [each.type for each in self.status.conditions if each.status == "True"]
        return " ".join([self.status.condition("Ready").reason, *true])

    @property
    def pod(self):
        return self.pods[self.status.run.pod]

    def decide(self, admitted=True):
        package, invalid = read_package(self._whole())
        return decide(
            Situation(
                package=package,
                now=self.now,
                pods=tuple(map(read_pod, self.pods.values())),
                peers=self.peers | {"app": peer_of(package)},
                invalid=invalid,
                admitted=admitted,
            )
        )

    def settle(self, admitted=True):
        """Carry out decisions until one changes nothing, and return that."""
        for _ in range(8):
            made = self.decide(admitted)
            if made.start:
                run = read_pod(self.make_pod(made.start)).run
                made.status = made.status.model_copy(update={"run": run})
            if made.finalizer is not None:
                self.metadata["finalizers"] = [names.FINALIZER] * made.finalizer
            if made.ungate:
                del self.pods[made.ungate.name]["spec"]["schedulingGates"]
            for pod in made.keep:
                del self.pods[pod.name]["metadata"]["finalizers"]
            for pod in made.discard:
                del self.pods[pod.name]
            self.stored = made.status.written() if made.status else self.stored
            self.events += [each.reason for each in made.notices]
            if not (made.status or made.finalizer or made.ungate or made.keep or made.discard):
                return made
        raise AssertionError("it never comes to rest")

    def make_pod(self, run):
        pod = manifest_of(self.package, run, "kit")
        name = pod["metadata"]["name"]
        pod["metadata"] |= {"uid": name, "creationTimestamp": self.now.isoformat()}
        return self.pods.setdefault(name, pod)

    def container(self, state, **status):
        self.pod["spec"]["nodeName"] = "node"
        self.pod["status"] = {"containerStatuses": [{"name": "dunnage", "state": state}]} | status
        return self.settle()

    def finish(self, outcome="applied", **report):
        self.settle()
        message = JobReport(outcome=outcome, version="1.0.0", **report).encoded()
        code = int(outcome in ("failed", "interrupted", "locked"))
        return self.container({"terminated": {"exitCode": code, "message": message}})

    def edit(self, **spec):
        self.spec |= spec
        self.metadata["generation"] += 1
        return self.settle()

    def delete(self):
        self.metadata["deletionTimestamp"] = self.now.isoformat()
        return self.edit()

    def wait(self):
        """Until its timer. Returns the seconds."""
        wake = self.settle().wake
        seconds, self.now = (wake - self.now).total_seconds(), wake
        self.settle()
        return seconds

    def _whole(self):
        return {"metadata": self.metadata, "spec": self.spec, "status": self.stored}


def deployed(**spec):
    world = World(**spec)
    world.finish()
    return world


def test_a_new_package_gets_its_finalizer_before_its_pod_and_is_checked_at_its_interval():
    world = World()
    assert (world.decide().finalizer, world.decide().start) == (True, None)
    assert world.settle(admitted=False).queue == "deploy"
    assert (world.shown, world.pods) == ("Queued Reconciling", {})
    world.settle()
    assert world.shown == "Deploying Reconciling"
    assert "ownerReferences" not in world.pod["metadata"]
    assert world.pod["metadata"]["namespace"] == "team"
    world.finish()
    assert (world.shown, world.status.observed_generation, world.pods) == ("Deployed Ready", 1, {})
    ready = world.status.condition("Ready")
    assert 540 <= world.wait() <= 660
    assert (world.status.run.purpose, world.shown) == ("check", "Deployed Ready")
    world.finish("unchanged")
    assert (world.status.condition("Ready"), world.events) == (ready, ["Deploying", "Applied"])
    assert len({deployed(uid=str(uid)).status.next_attempt for uid in range(8)}) > 4


PINNED = {"drift": "off", "source": {"url": "oci://registry.invalid/app:1", "digest": PLAN}}


@pytest.mark.parametrize(
    ("spec", "checked"),
    [
        (PINNED, False),
        (PINNED | {"env": [{"name": "A", "value": "b"}]}, False),
        (PINNED | {"env": [{"name": "A", "secretKeyRef": {"name": "s", "key": "k"}}]}, True),
        (PINNED | {"inputsFrom": [{"secretRef": {"name": "s"}}]}, True),
        (PINNED | {"drift": "detect"}, True),
        ({"drift": "off"}, True),
    ],
)
def test_only_what_can_change_is_checked(spec, checked):
    assert bool(deployed(**spec).settle().wake) == checked


@pytest.mark.parametrize(
    ("outcome", "report", "shown", "event"),
    [
        ("drifted", {"drift": "x"}, "Deployed Ready Drifted", "DriftDetected"),
        ("applied", {"drift": "x"}, "Deployed Ready", "DriftCorrected"),
        (
            "awaiting-approval",
            {"drift": "x", "plan_digest": PLAN},
            "AwaitingApproval Drifted",
            "AwaitingApproval",
        ),
        ("failed", {"problems": [Problem("no")]}, "Failed Reconciling", "Failed"),
        ("locked", {}, "Locked Reconciling", "Locked"),
        ("applied", {"untracked": ["a.b"]}, "Deployed Ready", "UntrackedResources"),
    ],
)
def test_what_a_check_reports(outcome, report, shown, event):
    world = deployed()
    world.wait()
    world.finish(outcome, **report)
    assert (world.shown, event in world.events) == (shown, True)
    world.wait()
    assert world.status.run.purpose == "check"


@pytest.mark.parametrize(
    ("ended", "status", "reason"),
    [
        ({"exitCode": 137}, {}, "PodKilled"),
        ({"exitCode": 137, "reason": "OOMKilled"}, {}, "OutOfMemory"),
        ({"exitCode": 137}, {"reason": "DeadlineExceeded"}, "DeadlineExceeded"),
        ({"exitCode": 0, "message": "not a report"}, {}, "PodFailed"),
    ],
)
def test_a_pod_that_ends_with_no_report_is_kept_and_tried_again(ended, status, reason):
    world = World()
    world.settle()
    world.container({"terminated": ended}, **status)
    assert (world.shown, len(world.pods)) == (f"{reason} Reconciling", 1)
    world.wait()
    world.finish()
    assert (world.shown, world.status.failures, world.pods) == ("Deployed Ready", 0, {})


def test_a_pod_that_vanished_is_a_failure():
    world = World()
    world.settle()
    world.pods.clear()
    world.settle()
    assert (world.shown, world.status.owed) == ("PodDeleted Reconciling", "deploy")


def test_failures_back_off_until_the_user_acts():
    world = World()
    for pause in (5, 10, 20, 40, 80, 160, 320, 640, 900, 900):
        world.finish("failed", problems=[Problem("no quota")])
        assert 0.7 * pause <= world.wait() <= 1.3 * pause
        assert world.status.condition("Ready").message == "no quota"
    world.finish("failed")
    assert (world.shown, len(world.pods)) == ("Failed Stalled", 1)
    world.metadata["annotations"] = {names.REQUESTED_AT: "now"}
    world.settle()
    assert (world.shown, world.status.failures) == ("Deploying Reconciling", 0)
    world.finish()
    assert (world.status.handled_request, world.status.run) == ("now", None)


@pytest.mark.parametrize(
    ("waiting", "seconds", "cause"),
    [
        (
            {"reason": "CreateContainerConfigError", "message": 'secret "s" not found'},
            0,
            "Secret s",
        ),
        ({"reason": "ErrImagePull"}, 60, "cannot pull"),
        ({"reason": "ContainerCreating"}, 300, "did not start"),
    ],
)
def test_a_pod_that_cannot_start_is_given_up(waiting, seconds, cause):
    world = World()
    world.settle()
    world.container({"waiting": waiting})
    assert not seconds or world.wait() == seconds
    assert (world.shown, world.pods) == ("PodCannotStart Stalled", {})
    assert cause in world.status.condition("Ready").message


def test_a_change_during_a_run_waits_for_it_and_is_never_called_ready():
    world = World()
    world.settle()
    world.container(RUNNING)
    world.edit(prune=True)
    assert (len(world.pods), world.status.observed_generation) == (1, 1)
    report = JobReport(outcome="applied").encoded()
    state = {"terminated": {"exitCode": 0, "message": report}}
    world.pod["status"]["containerStatuses"][0]["state"] = state
    made = world.decide()
    assert made.status.condition("Ready").status == "Unknown"
    assert not made.discard  # not until the status is stored
    world.settle()
    assert (world.status.run.generation, len(world.pods)) == (2, 1)


def test_an_approval_serves_the_plan_that_waits_and_only_once():
    world = World(approval="manual")
    world.finish("awaiting-approval", plan_digest=PLAN, counts={"create": 2})
    assert (world.shown, world.status.pending_plan.summary) == ("AwaitingApproval", "2 to create")
    world.wait()
    assert (world.status.run.purpose, world.shown) == ("deploy", "AwaitingApproval")
    world.finish("awaiting-approval", plan_digest=PLAN)
    world.edit(approvedPlan=OTHER_PLAN)
    assert world.status.run.approved is None
    world.finish("awaiting-approval", plan_digest=PLAN)
    world.edit(approvedPlan=PLAN)
    world.finish("locked")
    world.wait()
    assert world.status.run.approved == PLAN
    world.finish("failed", plan_digest=PLAN)
    world.wait()
    assert (world.status.run.approved, world.status.used_approval) == (None, PLAN)


def test_suspending_lets_a_run_finish_and_starts_no_other():
    world = World(deletionPolicy="destroy")
    world.settle()
    world.edit(suspend=True)
    assert world.finish().wake is None
    assert (world.status.run, world.status.condition("Reconciling").reason) == (None, "Suspended")
    world.delete()
    assert (world.status.run, world.shown) == (None, "Suspended Stalled")
    world.edit(suspend=False)
    assert world.status.run.purpose == "remove"


READY = Peer(ready=True, outputs="1")


@pytest.mark.parametrize(
    ("peers", "said"),
    [
        ({}, "db, which does not exist"),
        ({"db": Peer()}, "db, which is not Ready"),
        ({"db": replace(READY, deleted=True)}, "db, which is being deleted"),
        ({"db": replace(READY, needs=("net",), given="old"), "net": READY}, "db, which is not"),
        ({"db": Peer(needs=("net",)), "net": Peer(needs=("app",))}, "app -> db -> net -> app"),
    ],
)
def test_dependencies_are_waited_for_and_their_outputs_followed(peers, said):
    world = World(dependsOn=[{"name": "db"}])
    world.peers = peers
    world.settle()
    assert said in world.status.condition("Ready").message
    assert (world.pods, world.status.observed_generation) == ({}, 1)
    world.peers = {"db": READY}
    world.finish()
    for peer, runs in ((Peer(outputs="1"), 1), (READY, 1), (replace(READY, outputs="2"), 2)):
        world.peers = {"db": peer}
        world.settle()
        assert world.status.runs == runs


def test_ready_counts_only_at_the_current_generation():
    world = deployed()
    assert peer_of(world.package).ready
    world.metadata["generation"] += 1
    assert not peer_of(world.package).ready


@pytest.mark.parametrize("policy", ["orphan", "destroy"])
def test_a_delete_during_the_first_apply_waits_for_its_pod(policy):
    world = World(deletionPolicy=policy)
    world.settle()
    world.container(RUNNING)
    world.delete()
    assert (world.shown, len(world.pods)) == ("WaitingForPod Reconciling", 1)
    world.finish("interrupted")
    if policy == "destroy":  # although nothing was ever reported as applied
        assert (world.status.run.purpose, world.package.metadata.finalizers) == (
            "remove",
            (names.FINALIZER,),
        )
        world.finish("removed")
    assert (world.metadata["finalizers"], world.status.run) == ([], None)


def test_a_destroy_waits_for_its_dependants_but_not_for_a_cycle():
    world = deployed(deletionPolicy="destroy")
    world.peers = {"web": Peer(needs=("app",), deleted=True)}
    world.delete()
    assert (world.shown, world.pods) == ("WaitingForDependants Reconciling", {})
    world.edit(dependsOn=[{"name": "web"}])
    assert world.status.run.purpose == "remove"


def test_a_pod_that_no_status_names_never_runs():
    world = World()
    world.metadata["finalizers"] = [names.FINALIZER]
    late = world.decide().start
    world.finish()
    world.make_pod(late)  # by a controller that was paused all that time
    assert world.settle().ungate is None
    assert (world.wait(), world.pods) == (60, {})


def test_a_lost_status_adopts_the_pod_and_a_namesake_waits_for_it():
    world = World()
    world.settle()
    world.container(RUNNING)
    run, world.stored = world.status.run, {}
    world.settle()
    assert (world.status.run, len(world.pods)) == (run, 1)
    namesake = World(uid="other")
    namesake.pods, namesake.now = world.pods, world.now + timedelta(hours=1)
    namesake.settle()
    assert (namesake.shown, len(namesake.pods)) == ("WaitingForPod Reconciling", 1)


def test_a_spec_that_cannot_be_used_is_told_so_and_can_be_deleted():
    world = World(runner={"resources": {"limits": {"memory": "lots"}}})
    world.settle()
    assert world.shown == "InvalidSpec Stalled"
    assert "spec.runner.resources.limits.memory" in world.status.condition("Ready").message
    assert world.delete().finalizer is False


@pytest.mark.parametrize("depth", [101, 500, 9990])
def test_values_nested_as_deep_as_the_api_server_allows_are_refused_by_name(depth):
    values = {}
    for _ in range(depth - 1):
        values = {"a": values}
    world = World(values=values)
    world.settle()
    assert world.shown == "InvalidSpec Stalled"
    assert "nested more than 100 levels deep" in world.status.condition("Ready").message
    assert world.delete().finalizer is False


def test_a_package_beside_the_controller_gets_no_pod_and_can_be_deleted():
    world = World(deletionPolicy="destroy")
    world.metadata["namespace"] = "dunnage-system"
    world.settle()
    assert (world.shown, world.pods) == ("InvalidSpec Stalled", {})
    world.delete()
    assert (world.metadata["finalizers"], world.pods) == ([], {})


def test_a_report_that_the_status_cannot_hold_ends_the_run():
    world = World()
    world.settle()
    message = '{"outcome": "awaiting-approval", "planDigest": "soon"}'
    world.container({"terminated": {"exitCode": 0, "message": message}})
    assert (world.status.run, world.status.failures) == (None, 1)


def test_checks_are_never_back_to_back():
    assert deployed(interval="1s").wait() >= 9


@pytest.mark.parametrize(
    "state", [{"waiting": {"reason": "ErrImagePull"}}, {"terminated": {"exitCode": 128}}]
)
def test_pods_take_their_programs_from_the_node_unless_it_cannot(state):
    world, report = World(), {"digest": PLAN, "programs": f"registry.invalid/app@{PLAN}"}
    world.finish(**report)
    world.wait()
    [copier] = world.pod["spec"]["initContainers"]
    assert (copier["image"], copier["imagePullPolicy"]) == (report["programs"], "Always")
    assert [each["subPath"] for each in copier["volumeMounts"]] == ["programs"]

    world.container({}, initContainerStatuses=[{"name": "programs", "state": state}])
    assert "initContainers" not in world.pod["spec"]
    world.finish("unchanged", **report)
    assert (world.shown, world.status.failures) == ("Deployed Ready", 0)
    assert world.events.count("ProgramsNotCached") == 1
    world.wait()
    assert "initContainers" not in world.pod["spec"]


def test_a_registry_that_was_down_does_not_cost_the_node_s_cache():
    world, report = World(), {"digest": PLAN, "programs": f"registry.invalid/app@{PLAN}"}
    world.finish(**report)
    world.wait()
    state = {"waiting": {"reason": "ErrImagePull"}}
    world.container({}, initContainerStatuses=[{"name": "programs", "state": state}])
    world.finish("failed")
    world.wait()
    world.finish("unchanged", **report)
    world.wait()
    assert "initContainers" in world.pod["spec"]
