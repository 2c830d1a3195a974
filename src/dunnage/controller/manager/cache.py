"""Watching the cluster's Packages and their pods, and caching what the watches last showed."""

from __future__ import annotations

import json
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import ValidationError

from dunnage import limits
from dunnage.cluster.api import Api, ApiError, api_error
from dunnage.cluster.client import Object
from dunnage.controller.manager.decide import Situation
from dunnage.controller.manager.dependencies import Peer, peer_of
from dunnage.controller.manager.pods import JobPod, read_pod
from dunnage.crd import names
from dunnage.crd.package import PackageResource, PackageSpec, PackageStatus
from dunnage.errors import DunnageError

Key = tuple[str, str]
"""A Package's namespace and name."""
_METADATA = ("name", "namespace", "uid", "resourceVersion", "generation", "finalizers")
_NOTHING = {"source": {"url": "oci://invalid/invalid"}}
_MISPLACED = (
    f"The namespace {names.NAMESPACE} is kept for the webhook and the controller. "
    "Delete this Package, and create it in another."
)
_PAGE = 250
_LIFETIME = (300, 600)
# The server sends a bookmark about once a minute, so a longer silence is a dead connection.
_SILENCE_SECONDS = 150
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0


@dataclass(frozen=True, slots=True)
class CachedPackage:
    text: bytes
    """JSON takes a tenth of the memory of the models that are read from it."""
    invalid: str
    running: bool
    ready: bool
    drifted: bool


class Cache:
    def __init__(self, wake: Callable[[Key], None]) -> None:
        self._wake, self._lock = wake, threading.RLock()
        self._packages: dict[Key, CachedPackage] = {}
        self._peers: dict[str, dict[str, Peer]] = {}
        self._pods: dict[Key, dict[str, JobPod]] = {}
        self._pod_keys: dict[str, Key] = {}

    def situation(self, key: Key, now: datetime) -> Situation:
        with self._lock:
            entry, pods = self._packages.get(key), tuple(self._pods.get(key, {}).values())
            if entry is None:
                return Situation(package=None, now=now, pods=pods)
            own = self._peers[key[0]][key[1]]
            peers = dict(self._peers[key[0]]) if own.needs or own.deleted else {}
        package = PackageResource.model_validate_json(entry.text)
        return Situation(package=package, now=now, pods=pods, peers=peers, invalid=entry.invalid)

    def packages(self) -> dict[Key, CachedPackage]:
        with self._lock:
            return dict(self._packages)

    def everything(self) -> set[Key]:
        with self._lock:
            return {*self._packages, *self._pods}

    def see_package(self, whole: Object, gone: bool = False) -> None:
        if gone:
            return self._set_package(_key(whole), None, None)
        package, invalid = read_package(whole)
        drifted = package.status.condition(names.DRIFTED)
        peer = peer_of(package)
        entry = CachedPackage(
            text=package.model_dump_json(exclude_unset=True).encode(),
            invalid=invalid,
            running=package.status.run is not None,
            ready=peer.ready,
            drifted=drifted is not None and drifted.status == "True",
        )
        return self._set_package(_key(whole), entry, peer)

    def list_packages(self, found: Iterable[Object]) -> None:
        missing = set(self.packages())
        for whole in found:
            missing.discard(_key(whole))
            self.see_package(whole)
        for key in missing:
            self._set_package(key, None, None)

    def see_pod(self, whole: Object, gone: bool = False) -> None:
        metadata, pod = whole["metadata"], None if gone else read_pod(whole)
        with self._lock:
            self._forget_pod(metadata["uid"])
            if pod:
                key = metadata["namespace"], metadata["labels"][names.PACKAGE_LABEL]
                self._pods.setdefault(key, {})[pod.uid], self._pod_keys[pod.uid] = pod, key
                self._wake(key)

    def list_pods(self, found: Iterable[Object]) -> None:
        with self._lock:
            missing = set(self._pod_keys)
        for whole in found:
            missing.discard(whole["metadata"]["uid"])
            self.see_pod(whole)
        with self._lock:
            for uid in missing:
                self._forget_pod(uid)

    def _forget_pod(self, uid: str) -> None:
        if key := self._pod_keys.pop(uid, None):
            del self._pods[key][uid]
            if not self._pods[key]:
                del self._pods[key]
            self._wake(key)

    def _set_package(self, key: Key, entry: CachedPackage | None, peer: Peer | None) -> None:
        namespace, name = key
        with self._lock:
            if entry == self._packages.get(key):
                return
            peers = self._peers.setdefault(namespace, {})
            old = peers.get(name)
            if entry and peer:
                self._packages[key], peers[name] = entry, peer
            else:
                del self._packages[key], peers[name]
            if not peers:
                del self._peers[namespace]
            self._wake(key)
            if old != peer:
                # Those that it needs may wait for it to go.
                needs = {need for each in (old, peer) if each for need in each.needs}
                for other in needs | _all_dependants(name, peers):
                    self._wake((namespace, other))


def read_package(whole: Object) -> tuple[PackageResource, str]:
    """Parse a Package, and say what is wrong with its spec. An invalid one stays deletable."""
    metadata, spec, invalid = whole["metadata"], whole.get("spec") or {}, ""
    lean = {key: metadata[key] for key in (*_METADATA, "deletionTimestamp") if key in metadata}
    if request := metadata.get("annotations", {}).get(names.REQUESTED_AT):
        lean["annotations"] = {names.REQUESTED_AT: request}
    try:
        limits.check_depth(spec.get("values"), "spec.values")
        usable = PackageSpec.model_validate_json(json.dumps(spec))
    except (ValidationError, limits.OverLimit) as error:
        invalid = _faults_in(error)
        kept = {key: spec[key] for key in ("deletionPolicy", "suspend") if key in spec}
        usable = PackageSpec.model_validate(kept | _NOTHING)
    if metadata["namespace"] == names.NAMESPACE:  # as an orphan, since no pod could destroy it
        usable, invalid = PackageSpec.model_validate(_NOTHING), _MISPLACED
    try:
        status = PackageStatus.model_validate(whole.get("status") or {})
    except ValidationError:
        status = PackageStatus()
    return PackageResource.model_validate(
        {"metadata": lean, "spec": usable, "status": status}
    ), invalid


def _faults_in(error: ValidationError | limits.OverLimit) -> str:
    if isinstance(error, limits.OverLimit):
        return error.problems[0].summary
    return "\n".join(
        f"spec.{'.'.join(map(str, each['loc']))}: {each['msg'].removeprefix('Value error, ')}"
        for each in error.errors()
    )


def _key(whole: Object) -> Key:
    return whole["metadata"]["namespace"], whole["metadata"]["name"]


def _all_dependants(name: str, peers: dict[str, Peer]) -> set[str]:
    needy = [(other, peer.needs) for other, peer in peers.items() if peer.needs]
    found, latest = set[str](), {name}
    while latest := {other for other, needs in needy if not latest.isdisjoint(needs)} - found:
        found |= latest
    return found


@dataclass
class Watch:
    api: Api
    path: str
    selector: str
    listed: Callable[[Iterable[Object]], None]
    seen: Callable[[Object, bool], None]
    """Called with each changed object, and whether it was deleted."""
    log: Callable[[str], None]
    synced: threading.Event = field(default_factory=threading.Event)
    connected: bool = False
    lists: int = 0
    _version: str = ""

    def run(self, ending: threading.Event) -> None:
        pause, complaint = _FIRST_PAUSE, ""
        while not ending.is_set():
            began = time.monotonic()
            try:
                if not self._version:
                    self.listed(self._list())
                    self.lists += 1
                    self.synced.set()
                self._watch(ending)
                complaint = ""
            except DunnageError as error:
                if isinstance(error, ApiError) and _is_expired(error):
                    self._version = ""
                elif complaint != (complaint := error.problems[0].summary):
                    self.log(f"Cannot watch {self.path}, and will try again: {complaint}")
            finally:
                self.connected = False
            lasted = time.monotonic() - began > _LONGEST_PAUSE
            pause = _FIRST_PAUSE if lasted else min(pause * 2, _LONGEST_PAUSE)
            ending.wait(pause * random.uniform(0.5, 1))

    def _list(self) -> Iterator[Object]:
        """List page by page, so that whole objects are never all in memory."""
        for page in self.api.pages(self.path, {"labelSelector": self.selector, "limit": _PAGE}):
            yield from page["items"] or ()
        self._version = page["metadata"]["resourceVersion"]

    def _watch(self, ending: threading.Event) -> None:
        for line in self._lines():
            try:
                event = json.loads(line)
            except ValueError:  # cut off in the middle
                return
            kind, changed = event["type"], event["object"]
            if kind == "ERROR":
                said = changed.get("message", "the watch failed")
                raise api_error(said, changed.get("code", 500), details=changed.get("details"))
            if kind != "BOOKMARK":
                self.seen(changed, kind == "DELETED")
            self._version = changed["metadata"]["resourceVersion"]
            if ending.is_set():
                return

    def _lines(self) -> Iterator[bytes]:
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "labelSelector": self.selector,
            "timeoutSeconds": random.randint(*_LIFETIME),
        }
        with self.api.stream(self.path, query, silence=_SILENCE_SECONDS) as chunks:
            self.connected, rest = True, b""
            for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                yield from lines


def _is_expired(error: ApiError) -> bool:
    """Whether the version is too old, or too new because etcd was restored from a backup."""
    return error.status == 410 or error.has_reason("ResourceVersionTooLarge")
