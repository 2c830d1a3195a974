"""Reconciling one Package: decide from the cache, then send the requests."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from dunnage.cluster.api import ApiError
from dunnage.controller.manager.cache import Cache, Key
from dunnage.controller.manager.client import Actor
from dunnage.controller.manager.decide import ReconcileDecision, Situation, decide, refused
from dunnage.controller.manager.metrics import RunCounters
from dunnage.controller.manager.status import CANNOT_START, PackageEvent
from dunnage.controller.manager.workqueue import PodSlots
from dunnage.crd.package import PackageResource
from dunnage.errors import DunnageError

_TERMINATING = PackageEvent(
    "NamespaceTerminating",
    "The namespace is being deleted, and its state with it, so no pod can start there and nothing "
    "can be deployed or destroyed. To let the namespace go, set `deletionPolicy` to orphan, and "
    "remove by hand what the Package deployed outside it.",
)


@dataclass
class Reconciler:
    cache: Cache
    slots: PodSlots
    client: Actor
    counters: RunCounters
    log: Callable[[str], None]
    _outdated: dict[Key, str] = field(default_factory=dict)
    """Versions that are known to have a successor, which the watch will bring."""

    def reconcile(self, key: Key) -> datetime | None:
        """Reconcile a Package, and return when it is due again if nothing changes."""
        situation = self.cache.situation(key, datetime.now(UTC))
        package = situation.package
        if package and self._outdated.get(key) == package.metadata.resource_version:
            return None
        self._outdated.pop(key, None)
        situation = self._confirmed(key, situation)
        decision = decide(situation)
        if decision.queue and self.slots.ask(key, urgent=decision.queue != "check"):
            decision = decide(replace(situation, admitted=True))
        try:
            decision = self._change(key, package, decision) if package else decision
        except Exception:
            if decision.start:  # others can use the place until this one tries again
                self.slots.leave(key)
            raise
        status = decision.status or (package.status if package else None)
        if status and status.run:
            self.slots.hold(key)
        elif not decision.queue:
            self.slots.leave(key)
        self._tidy(key, package, decision)
        return decision.wake

    def _confirmed(self, key: Key, situation: Situation) -> Situation:
        """Ask the server for a run's pod that the cache lacks, since the two watches may lag."""
        run = situation.package.status.run if situation.package else None
        if run is None or any(pod.uid == run.pod_uid for pod in situation.pods):
            return situation
        pod = self.client.find_pod(key[0], run.pod)
        return replace(situation, pods=(*situation.pods, pod)) if pod else situation

    def _change(
        self, key: Key, package: PackageResource, decision: ReconcileDecision
    ) -> ReconcileDecision:
        if decision.start:
            decision = self._with_pod(package, decision)
        version = package.metadata.resource_version
        try:
            if decision.finalizer is not None:
                self.client.set_finalizer(package, decision.finalizer)
                self._outdated[key] = version
            elif decision.status and self.client.write_status(package, decision.status) != version:
                self._outdated[key] = version
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            self._outdated[key] = version
            return decision
        if decision.ended:
            self.counters.run_ended(*decision.ended)
        for notice in decision.notices:
            self.log(f"{'/'.join(key)}: {notice.reason}: {' '.join(notice.message.splitlines())}")
            self.client.tell(package, notice)
        return decision

    def _with_pod(self, package: PackageResource, decision: ReconcileDecision) -> ReconcileDecision:
        assert decision.start
        assert decision.status
        try:
            run = self.client.make_pod(package, decision.start)
        except DunnageError as error:
            why = PackageEvent(CANNOT_START, str(error))
            if isinstance(error, ApiError):
                # A 500 may be an admission webhook's, which the Package's owner has to hear of.
                if error.status in (0, 429) or error.status > 500:
                    raise
                why = _TERMINATING if error.has_reason("NamespaceTerminating") else why
            return refused(package, decision, datetime.now(UTC), why)
        return replace(decision, status=decision.status.model_copy(update={"run": run}))

    def _tidy(self, key: Key, package: PackageResource | None, decision: ReconcileDecision) -> None:
        if decision.ungate:
            self.client.ungate(key[0], decision.ungate)
        for pod in decision.keep:
            assert package
            self.client.keep(package, pod)
        for pod in decision.discard:
            known = package is not None and pod.package_uid == package.metadata.uid
            # Its Package may be one that the watch has yet to show.
            if known or pod.package_uid != self.client.package_uid(*key):
                self.client.discard(key[0], pod)
