"""Copying data into each pod that names the marker, as the pods appear."""

from __future__ import annotations

import json
import posixpath
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from dunnage.cluster.client import Object
from dunnage.cluster.kstatus import health_of
from dunnage.cluster.pod_failures import explain_pods
from dunnage.cluster.websocket import execute
from dunnage.errors import DunnageError, Interrupted, blaming
from dunnage.kinds.data_injections import streams
from dunnage.kinds.data_injections.settings import DataInjection
from dunnage.kinds.shared.cluster import cluster_of, overridden_namespace
from dunnage.kinds.shared.progress import reporting
from dunnage.process.retry import poll
from dunnage.protocol.changes import Change
from dunnage.protocol.steps import Applied, Run
from dunnage.templating.templater import injection_marker

_UNPACK = 'mkdir -p "$1" && head -c "$2" | tar -x $3 -f - -C "$1"'
_REPLICATED = {"DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"}


class DataInjector:
    def __init__(self, run: Run) -> None:
        self._run, self._cluster = run, cluster_of(run)
        self._index: int = run.step.desired.settings["index"]
        self._injection = DataInjection.model_validate(run.step.desired.settings["injection"])
        self._target = target = self._injection.target
        self._namespace = overridden_namespace(run, target.namespace)
        self.address = f"{self._namespace}/{target.selector}:{target.path}"
        self.marker = injection_marker(run)
        facts = run.facts
        self._injected: set[str] = set(facts["pods"] if facts.get("marker") == self.marker else ())
        """The UIDs of the pods that have this version's data."""
        self._copied = set(self._injected)
        """Those too that lack only the marker."""
        self._failures: Counter[str] = Counter()
        self._last_failure, self._mtime = "", int(time.time())
        self._deadline = time.monotonic() + run.context.timeout_seconds

    def reason(self) -> str | None:
        """Why the data has to be copied, or None if every pod has it."""
        if not self._injected:
            return f"copy into the container {self._target.container}"
        if not (pods := self._pods()):
            return "its pods are gone"
        return "a new pod lacks it" if any(map(self._lacks_data, pods)) else None

    def change(self, reason: str = "") -> Change:
        return Change(address=self.address, type="data", action="push", reason=reason)

    def inject(self) -> Applied:
        place = self._run.locate("dataInjections", self._index)
        with blaming(place), reporting(self._run, [self.change()]):
            pods = self._inject_all()
        facts = {"marker": self.marker, "pods": sorted(map(_uid, pods))}
        return Applied(outputs={}, resources=(), facts=facts)

    def _inject_all(self) -> list[Object]:
        timeout = self._run.context.timeout_seconds
        for _ in poll(timeout, self._run.stop):
            pods = self._pods()
            for pod in filter(self._lacks_data, pods):
                if "running" in self._container_state(pod):
                    self._inject_pod(pod)
            if pods and not any(map(self._lacks_data, pods)) and not self._more_to_come(pods):
                return pods
        target, trouble = self._target, explain_pods(self._cluster, self._namespace, pods)
        raise DunnageError(
            f"the data did not reach all of its pods in {timeout:g} s",
            detail=f"{self._last_failure}\n{trouble}".strip()
            or f"Pods in {self._namespace} that match {target.selector} and name the marker: "
            f"{len(pods)}.",
            remedy=f"The container {target.container} must keep running until the file "
            "###ZARF_DATA_INJECTION_MARKER### is there, and this component must deploy its pod.",
        )

    def _inject_pod(self, pod: Object) -> None:
        uid = _uid(pod)
        try:
            if uid not in self._copied:
                self._unpack(pod, self._data(), self._size, *["-z"] * self._injection.compress)
                self._copied.add(uid)
            marker = streams.tar_of_marker(self.marker, self._mtime)
            self._unpack(pod, marker, sum(map(len, marker)))
            self._injected.add(uid)
        except Interrupted:
            raise
        except DunnageError as error:
            # A container that sees the marker ends, and may take `tar` with it.
            self._last_failure = str(error)
            self._failures[uid] += uid not in self._copied
            if self._failures[uid] >= max(self._run.context.retries, 1):
                raise
            self._run.stop.sleep(1)

    def _members(self) -> dict[str, Path]:
        files, injection = self._run.files(), self._injection
        source = files / injection.packed_at(self._index)
        if not source.exists():  # old versions of Zarf did not number them
            source = files / "data" / source.name
        if not source.exists():
            raise DunnageError(f"the package holds no data for {self._target.path}")
        written = urlsplit(injection.source).path if injection.is_url else injection.source
        return streams.members_of(source, posixpath.basename(written).partition("@")[0] or "data")

    def _data(self) -> Iterator[bytes]:
        tar = streams.tar_of(self._members(), self._mtime)
        for chunk in streams.gzipped(tar) if self._injection.compress else tar:
            self._check()
            yield chunk

    @cached_property
    def _size(self) -> int:
        return sum(map(len, self._data()))

    def _unpack(self, pod: Object, tar: Iterable[bytes], size: int, *flags: str) -> None:
        place = (self._namespace, pod["metadata"]["name"], self._target.container)
        command = ["sh", "-c", _UNPACK, "sh", self._target.path, str(size), *flags]
        execute(self._cluster, *place, command, stdin=tar, check=self._check)

    def _check(self) -> None:
        self._run.stop.check()
        if time.monotonic() > self._deadline:
            raise DunnageError("the copy ran out of time", remedy="Raise --timeout.")

    def _pods(self) -> list[Object]:
        return [
            pod
            for pod in self._cluster.list("v1", "Pod", self._namespace, self._target.selector)
            if self.marker in json.dumps(pod)
            and "deletionTimestamp" not in pod["metadata"]
            and pod["status"].get("phase") != "Failed"
        ]

    def _container_state(self, pod: Object) -> Object:
        keys = ("initContainerStatuses", "containerStatuses")
        statuses = (each for key in keys for each in pod["status"].get(key, ()))
        return next((s["state"] for s in statuses if s["name"] == self._target.container), {})

    def _lacks_data(self, pod: Object) -> bool:
        """A container that ended well has found the marker, perhaps on a volume that it shares."""
        ended_well = self._container_state(pod).get("terminated", {}).get("exitCode") == 0
        return _uid(pod) not in self._injected and not (ended_well and self._copied)

    def _more_to_come(self, pods: list[Object]) -> bool:
        """Whether more pods will come: a rollout creates the next only when the last is ready."""
        for workload in filter(None, map(self._workload_of, pods)):
            scheduled = workload.get("status", {}).get("desiredNumberScheduled", 1)
            wanted = workload["spec"].get("replicas", scheduled)
            if len(pods) < wanted and not health_of(workload).ready:
                return True
        return False

    def _workload_of(self, obj: Object) -> Object | None:
        for owner in obj["metadata"].get("ownerReferences", ()):
            if owner["kind"] in _REPLICATED:
                kind, name = owner["kind"], owner["name"]
                found = self._cluster.get(owner["apiVersion"], kind, name, self._namespace)
                return found and (self._workload_of(found) or found)
        return None


def _uid(pod: Object) -> str:
    return str(pod["metadata"]["uid"])
