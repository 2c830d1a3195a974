"""Following a Package until it is Ready, waits for approval or a window, or fails."""

from __future__ import annotations

from functools import cache

from dunnage.cluster.api import ApiUnavailable
from dunnage.cluster.client import Cluster
from dunnage.crd import names
from dunnage.crd.client import get_package
from dunnage.crd.package import PackageResource
from dunnage.errors import DunnageError
from dunnage.events import Emit, Note
from dunnage.process.retry import poll
from dunnage.process.stop import Stop

_SECONDS = 3600


def follow(
    cluster: Cluster, written: PackageResource, timeout: float | None, emit: Emit
) -> PackageResource:
    """Wait for the Package, which the caller left as `written`. An interrupt changes nothing."""
    name, namespace = written.metadata.name, written.metadata.namespace
    about = f"the Package {namespace}/{name}"
    described = f"`kubectl describe {names.DEFINITION} {name} -n {namespace}`"
    tell, package = cache(lambda text: emit(Note(text=text)) if text else None), written
    # `cache` makes each text appear once.
    tell(f"following {about}, which goes on if you stop")
    for _ in poll(timeout or _SECONDS, Stop()):
        try:
            found = get_package(cluster, namespace, name)
        except ApiUnavailable:
            continue
        if found is None or found.metadata.uid != written.metadata.uid:
            raise DunnageError(f"{about} has been deleted")
        package, status = found, found.status
        if package.spec.suspend:
            return package
        if status.run:
            tell(f"its log: kubectl logs -f {status.run.pod} -n {namespace}")
        if not (ready := status.condition(names.READY)) or not _has_seen(package, written):
            continue
        if status.run:
            tell(ready.message if ready.status == "False" else "")  # why its pod does not start
            continue
        waiting = status.pending_plan
        unapproved = waiting and waiting.digest != package.spec.approved_plan
        if ready.status == "True" or (ready.reason == names.AWAITING_APPROVAL and unapproved):
            return package
        if ready.reason == names.AWAITING_WINDOW:
            tell(ready.message)
            return package
        stalled = status.condition(names.STALLED)
        if status.failures or (stalled and stalled.status == "True"):
            raise DunnageError(
                f"{about} has failed",
                detail=ready.message,
                remedy=f"Fix that, and the controller goes on. See {described}.",
            )
        tell(ready.message)
    ready = package.status.condition(names.READY)
    raise DunnageError(
        f"{about} is not Ready after {timeout or _SECONDS:g} s",
        detail=ready.message if ready else "No controller has looked at it.",
        remedy=f"It stays handed over. See {described}, and the controller's log: "
        f"`kubectl logs deployment/{names.CONTROLLER} -n {names.NAMESPACE}`.",
    )


def _has_seen(package: PackageResource, written: PackageResource) -> bool:
    status, asked = package.status, package.metadata.annotations.get(names.REQUESTED_AT)
    is_current = status.observed_generation >= written.metadata.generation
    return is_current and asked in (None, status.handled_request)
