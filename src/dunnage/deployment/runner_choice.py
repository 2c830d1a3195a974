"""Choosing where each node's steps run: on this machine, or in pods of which cluster."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dunnage import host
from dunnage.cluster.connect import connect
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.pods import PodSettings, RunnerChoice
from dunnage.deployment.clusters.select import describe, named_cluster
from dunnage.errors import DunnageError
from dunnage.events import Event, Note
from dunnage.process.environment import in_pod
from dunnage.protocol.registry import kind_named
from dunnage.protocol.steps import Step
from dunnage.runners.base import Runner
from dunnage.runners.local import LocalRunner
from dunnage.state.records import Desired, NodeRecord, RunsOn

if TYPE_CHECKING:
    from dunnage.deployment.session import Session
    from dunnage.runners.pod.blobs import BlobPusher

_ALWAYS_LOCAL = ("explain", "failed-apply", "failed-destroy")


class Runners:
    def __init__(self, session: Session) -> None:
        self._session, flags = session, session.settings.steps
        self._flag, self._default = flags.runner, flags.default_runner
        if in_pod():  # this is a package pod, which is all the pod that its steps need
            self._flag = "local"
        self._found: ClusterTarget | None = None
        """The cluster of the pods of those nodes that come after no `providesCluster`."""
        self._pushers: dict[str, BlobPusher] = {}
        self._prepared: dict[tuple[str, str], PodSettings] = {}
        self._told: set[Event] = set()
        self._guard = threading.RLock()

    def choose(
        self,
        written: Sequence[RunnerChoice | None],
        previous: NodeRecord | None,
        *,
        provided: bool,
        possible: bool,
    ) -> RunsOn | None:
        """Choose for a deploy. `written` are the definition's keys, from the component outward.

        With `provided`, the node has the package's own cluster. It is not `possible` before that.
        """
        was = previous.desired.runner if previous else None
        said = [each for each in written if each]
        remembered = was if was and was.asked else None
        choice = self._choice(written)
        if not (choice or remembered):
            return None
        in_pod = possible and (choice != "local" if choice else bool(was and was.in_pod))
        settings = remembered.settings if remembered and not (said or self._default) else {}
        for each in (*reversed(said), self._default):
            settings = settings | _settings_in(each)
        cluster = (self._found or (was and was.cluster)) if in_pod and not provided else None
        asked = bool(self._flag) or not said
        return RunsOn(in_pod=in_pod, settings=settings, cluster=cluster, asked=asked)

    def for_record(self, record: NodeRecord) -> Desired:
        """The record's `desired`, with the runner that --runner gives for this command alone."""
        desired, in_pod = record.desired, self._flag == "pod"
        was = desired.runner or RunsOn()
        if not self._flag or in_pod == was.in_pod or not kind_named(record.kind).runs_in_pods:
            return desired
        nodes = list(self._session.ledger.nodes.values())
        if in_pod and not desired.cluster and any(each.provides for each in nodes):
            self.note_runs_locally(record.name)
            return desired
        needed = "linux/" if in_pod else host.this_platform()
        for program in desired.packed.carried:
            if not program.platform.startswith(needed):
                raise DunnageError(
                    f"{record.name} was deployed with programs for {program.platform}",
                    remedy=f"Leave out --runner, or first deploy it with --runner {self._flag}.",
                )
        return desired.model_copy(update={"runner": was.model_copy(update={"in_pod": in_pod})})

    def wants_pod(self, written: Sequence[RunnerChoice | None]) -> bool:
        return self._choice(written) not in (None, "local")

    def _choice(self, written: Sequence[RunnerChoice | None]) -> RunnerChoice | None:
        ranked: list[RunnerChoice | None] = [self._flag, *written, self._default]
        return next((each for each in ranked if each), None)

    def note_runs_locally(self, node: str) -> None:
        text = "runs on this machine, since it comes before the cluster that the package provides"
        if (note := Note(text=text, node=node)) not in self._told:
            self._told.add(note)
            self._session.emit(note)

    def find_cluster(self) -> ClusterTarget:
        """The cluster for pods: where earlier ones ran, or that of the flags, store or shell."""
        from dunnage.state.stores.kubernetes import ClusterStore

        session, flags = self._session, self._session.settings.cluster
        with self._guard:
            if not self._found:
                runners = (each.desired.runner for each in session.ledger.in_order())
                recorded = next((each.cluster for each in runners if each and each.cluster), None)
                if isinstance(store := session.ledger.store, ClusterStore) and not flags.is_named:
                    known = recorded is None or recorded.identity == store.target.identity
                    self._found = store.target if known else None
                if not self._found:
                    self._found = (
                        session.clusters.reach(recorded) if recorded else named_cluster(flags)
                    )
            return self._found

    def for_step(self, step: Step) -> Runner:
        session, runs_on = self._session, step.desired.runner
        if step.verb in _ALWAYS_LOCAL or not (runs_on and runs_on.in_pod):
            return LocalRunner(records=session.ledger.nodes, gate=session.gate.check_again)
        from dunnage.cluster import pods
        from dunnage.runners.pod.runner import PodRunner

        provided = step.desired.cluster
        cluster = connect(session.clusters.reach(provided) if provided else self.find_cluster())
        given = PodSettings.model_validate(runs_on.settings | _settings_in(self._default))
        key = (cluster.target.identity, given.model_dump_json())
        with self._guard:
            pusher = self._pusher(cluster.target)
            if key not in self._prepared:
                self._prepared[key] = pods.prepare(cluster, given)
        locked, purpose = session.ledger.store, session.locks.purpose
        return PodRunner(cluster, self._prepared[key], pusher, locked, purpose, self._told)

    def _pusher(self, target: ClusterTarget) -> BlobPusher:
        from dunnage.cluster.zarf.state import load_state
        from dunnage.runners.pod.blobs import BlobPusher

        if target.identity not in self._pushers:
            cluster = connect(target)
            if not (state := load_state(cluster)):
                how = "'init: true' under providesCluster" if target.provider else "`dunnage init`"
                raise DunnageError(
                    f"the cluster {describe(target)} is not initialised, so it can run no step",
                    detail="It has no Secret zarf/zarf-state that you may read.",
                    remedy=f"Initialise it with {how}, or add --runner local.",
                )
            reach = self._session.settings.registry()
            self._pushers[target.identity] = BlobPusher(cluster, state, reach)
        return self._pushers[target.identity]


def _settings_in(choice: RunnerChoice | None) -> dict[str, Any]:
    if isinstance(choice, PodSettings):
        return choice.model_dump(mode="json", exclude_unset=True)
    return {}
