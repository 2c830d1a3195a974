"""Who holds a lock, and what can be proven of whether they still run."""

from __future__ import annotations

import os
import platform
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import quote

from dunnage.errors import DunnageError
from dunnage.frozen import Frozen
from dunnage.system import native

if TYPE_CHECKING:
    from dunnage.cluster.client import Cluster, Object

Liveness = Literal["running", "engine", "dead", "unknown"]
"""`engine`: dunnage has ended, and an engine that it started has not."""


class Machine(Frozen):
    """A machine's identity. Outside Linux, only the name is known."""

    name: str
    id: str = ""
    boot: str = ""
    pid_namespace: str = ""


class HolderPod(Frozen):
    namespace: str
    name: str
    uid: str
    cluster: str = ""
    """Where it was seen to exist. Its absence from any other cluster proves nothing."""


class Holder(Frozen):
    id: str
    purpose: str
    who: str
    since: datetime
    process: int = 0
    machine: Machine | None = None
    process_lock: str = ""
    """A file of its own on that machine, which the process keeps locked."""
    engine_lock: str = ""
    pod: HolderPod | None = None

    def describe(self) -> str:
        place = f"process {self.process}"
        if self.pod:
            place = f"pod {self.pod.namespace}/{self.pod.name}"
        since = self.since.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        return f"`{self.purpose}` of {self.who} ({place}, since {since})"

    def remove_files(self) -> None:
        for file in map(Path, (self.process_lock, self.engine_lock)):
            # The paths come from the store, so nothing goes that is not named as a lock is.
            if file.parent.name == "locks" and re.fullmatch(r"[0-9a-f]{32}", file.stem):
                with suppress(OSError):
                    file.unlink()


def this_machine() -> Machine:
    def read(path: str) -> str:
        with suppress(OSError):
            return Path(path).read_text().strip()
        return ""

    namespace = ""
    with suppress(OSError):
        namespace = str(Path("/proc/self/ns/pid").readlink())
    return Machine(
        name=platform.node(),
        id=read("/etc/machine-id"),
        boot=read("/proc/sys/kernel/random/boot_id"),
        pid_namespace=namespace,
    )


def this_pod() -> HolderPod | None:
    namespace, name, uid = (
        os.environ.get(f"DUNNAGE_POD_{each}") for each in ("NAMESPACE", "NAME", "UID")
    )
    return (
        HolderPod(namespace=namespace, name=name, uid=uid) if namespace and name and uid else None
    )


def liveness_on_this_machine(holder: Holder, *, silent: bool) -> Liveness:
    here, there = this_machine(), holder.machine
    if there is None or (there.name, there.id) != (here.name, here.id):
        return "unknown"
    # Another boot ID means a restart, or else a clone, which would still send heartbeats.
    restarted = bool(here.id) and there.boot != here.boot and silent
    if there != here and not restarted:
        return "unknown"
    try:
        # In this order: once the process is gone, no further engine can start.
        with Path(holder.process_lock).open("rb") as stream:
            if not native.lock(stream.fileno(), shared=True, wait=False):
                return "running"
        return "engine" if native.is_held(Path(holder.engine_lock)) else "dead"
    except OSError:  # another user's files, or deleted ones, which can still be locked
        return "unknown"


def liveness_in_cluster(holder: Holder, cluster: Cluster) -> Liveness:
    assert holder.pod is not None
    try:
        found = find_pod(holder.pod, cluster)
    except DunnageError:
        return "unknown"
    if found is None or found["status"].get("phase") in ("Succeeded", "Failed"):
        return "dead"
    return "dead" if _container_ended(found, holder.since) else "unknown"


def find_pod(pod: HolderPod, cluster: Cluster) -> Object | None:
    path = f"/api/v1/namespaces/{quote(pod.namespace, '')}/pods/{quote(pod.name, '')}"
    found = cluster.api.unless_deleted("GET", path)
    return found if found and found["metadata"]["uid"] == pod.uid else None


def _container_ended(pod: Object, since: datetime) -> bool:
    """Whether the container ended after `since`, by the node's clock. Its pod may live."""
    spec = pod["spec"]
    sidecars = [each for each in spec.get("initContainers", ()) if each.get("restartPolicy")]
    if len(spec["containers"]) > 1 or sidecars:
        return False  # which of them held the lock is not known
    ends = (
        status.get(which, {}).get("terminated", {}).get("finishedAt")
        for status in pod["status"].get("containerStatuses", ())
        for which in ("state", "lastState")
    )
    return any(end and datetime.fromisoformat(end) > since for end in ends)
