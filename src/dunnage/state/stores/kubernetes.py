"""The store in a cluster's namespace. A key is one Secret, its head, and more if it is large."""

from __future__ import annotations

import base64
import gzip
import os
import re
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import urlencode

from dunnage import formats, limits
from dunnage.cluster.client import Cluster, Object
from dunnage.cluster.target import ClusterTarget
from dunnage.definition.names import SYSTEM_NAMESPACE
from dunnage.errors import DunnageError
from dunnage.state.stores.base import Stored, version_of
from dunnage.state.stores.kubernetes_api import (
    PREFIX,
    Objects,
    annotations_of,
    fingerprint,
    object_name,
    tag_of,
)
from dunnage.state.stores.locks import SILENCE_SECONDS, Leases, StoredLock
from dunnage.state.stores.remote import (
    ENCRYPTED_FORMAT,
    ObjectHead,
    RemoteStore,
    check_format,
    format_of,
)
from dunnage.state.stores.retry import Raced, patiently

CHUNK_BYTES = 768 * 1024
"""A Secret holds 1 MiB."""
_MOST_CHUNKS = 1400  # the largest value, if it does not compress
_TYPE = "dunnage.dev/store"
_MARKER = "dunnage-store"
_cluster_identities: dict[tuple[str, str], str] = {}
"""Cached by the target's identity and the namespace, so that it is stable within a process."""


def check_namespace(namespace: str) -> None:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", namespace):
        raise DunnageError(
            f"the store kubernetes://{namespace} does not name a namespace",
            remedy="Write kubernetes://NAMESPACE, with up to 63 lower-case letters, digits and "
            "hyphens.",
        )
    if namespace == SYSTEM_NAMESPACE:
        raise DunnageError(
            f"the namespace {namespace} is kept for the webhook and the controller",
            detail="Whoever may use a store or run a Package there could act as them.",
            remedy="Choose another namespace.",
        )


class ClusterStore(RemoteStore):
    def __init__(self, target: ClusterTarget, namespace: str) -> None:
        super().__init__()
        check_namespace(namespace)
        self.target, self.namespace = target, namespace
        self.label = f"kubernetes://{namespace}"
        self._secrets = Objects(target, namespace, "Secret")
        self._marked = False

    @property
    def address(self) -> str:
        target = self.target
        query = {"kubeconfig": os.pathsep.join(target.kubeconfig), "context": target.context}
        query |= {"server": target.server, "cluster": target.identity}
        return f"{self.label}?{urlencode(query, safe='/:')}"

    @property
    def identity(self) -> str:
        return f"{self.label}?cluster={self._cluster_identity}"

    @property
    def _cluster_identity(self) -> str:
        key = (self.target.identity, self.namespace)
        if key not in _cluster_identities:
            _cluster_identities[key] = self._agreed_identity()
        return _cluster_identities[key]

    def _agreed_identity(self) -> str:
        """Return the cluster's identity as its first writer knew it: not all may read UIDs."""
        own, marked, marker = self.target.identity, "", None
        with suppress(DunnageError):  # whoever cannot read this can use nothing else there
            marker = self._secrets.get(_MARKER, data=False)
        if marker:
            # A later layout may name its objects otherwise, and would pass for an empty store.
            marked, self._marked = self._notes(_MARKER, marker).get("cluster", ""), True
        # Two UIDs that differ: the namespace was restored into another cluster.
        return marked if marked and ("://" in marked or "://" in own) else own

    def _mark(self) -> None:
        notes = {"format": str(formats.STORE), "cluster": self._cluster_identity}
        if not self._marked:
            with suppress(Raced):
                self._secrets.write(_MARKER, None, {"part": "marker"}, notes, type=_TYPE)
            self._marked = True

    def prepare_encryption(self) -> None:
        """Raise the marker's format, which every dunnage reads before it takes a lock."""
        notes = {"format": ENCRYPTED_FORMAT, "cluster": self._cluster_identity}

        def attempt() -> None:
            marker = self._secrets.get(_MARKER, data=False)
            tag = tag_of(marker) if marker else None
            self._secrets.write(_MARKER, tag, {"part": "marker"}, notes, type=_TYPE)

        patiently(attempt, self._patience)

    def _answered(self) -> bool:
        return self._secrets.reached

    def _leases(self) -> Leases:
        return _KubernetesLeases(self)

    def _head(self, key: str) -> ObjectHead:
        if (found := self._secrets.get(object_name(key), data=False)) is None:
            return ObjectHead()
        notes = self._notes(key, found)
        return ObjectHead(
            notes.get("sha256"), notes.get("write", ""), tag_of(found), "set" in notes
        )

    def _read(self, key: str) -> Stored | None:
        name = object_name(key)
        head = self._secrets.get(name)
        if head is None or "sha256" not in (notes := self._notes(key, head)):
            return None
        with suppress(ValueError, KeyError, EOFError, gzip.BadGzipFile, zlib.error):
            called = f"{key} in the store {self.label}"
            if (chunks := int(notes["chunks"])) > _MOST_CHUNKS:
                raise limits.over_limit(called, f"has more than {_MOST_CHUNKS:,} chunks")
            parts = [base64.b64decode(head["data"]["gzip"])]
            for number in range(1, chunks):
                chunk = self._secrets.get(f"{name}-{notes['set']}-{number}") or {}
                parts.append(base64.b64decode(chunk["data"]["gzip"]))
            data = limits.gunzip(b"".join(parts), limits.MAX_STATE, called)
            if version_of(data) == notes["sha256"]:
                return Stored(data, notes["sha256"])
        if self._head(key).tag != tag_of(head):  # a writer has replaced it, and its chunks
            raise Raced(f"{key} in the store {self.label}")
        raise DunnageError(
            f"{key} in the store {self.label} is damaged",
            detail=f"The Secret {name}, or one of its chunks, was changed or deleted.",
            remedy="Delete that Secret, and restore a backup with `dunnage state restore`.",
        )

    def _write(self, key: str, data: bytes, write: str, over: ObjectHead) -> None:
        limits.check_size(len(data), limits.MAX_STATE, key)  # or it could never be read
        self._mark()
        name, tag = object_name(key), over.tag
        packed = gzip.compress(data, compresslevel=6, mtime=0)
        first, *rest = (packed[at : at + CHUNK_BYTES] for at in range(0, len(packed), CHUNK_BYTES))
        notes = {"sha256": version_of(data), "write": write, "chunks": str(1 + len(rest))}
        notes["format"] = format_of(data)
        if rest:
            # Chunks name the head that they are to replace, which tells when they are orphans.
            tag = tag or tag_of(self._put(key, name, None, "reserved", {}))
            notes["set"] = chunk_set = fingerprint(f"{write} {tag}")[:16]
            for number, chunk in enumerate(rest, 1):
                with suppress(Raced):  # an earlier attempt wrote this same chunk
                    about = {"set": chunk_set, "replaces": tag}
                    self._put(key, f"{name}-{chunk_set}-{number}", None, "chunk", about, chunk)
        try:
            self._put(key, name, tag, "head", notes, first)
        except Raced:
            self._collect(f"{PREFIX}key={fingerprint(key)}")
            raise
        if rest or over.chunked:
            self._collect(f"{PREFIX}key={fingerprint(key)}")

    def _reserve(self, key: str, over: ObjectHead) -> ObjectHead:
        self._mark()
        return ObjectHead(tag=tag_of(self._put(key, object_name(key), over.tag, "reserved", {})))

    def _drop_reserved(self) -> None:
        for each in self._secrets.metadata(f"{PREFIX}part=reserved"):
            self._secrets.delete(each["metadata"]["name"], tag_of(each))

    def _remove(self, key: str, head: ObjectHead) -> None:
        self._secrets.delete(object_name(key), head.tag)
        if head.chunked:
            self._collect(f"{PREFIX}key={fingerprint(key)}")

    def _list(self, prefix: str) -> list[str]:
        selector = ",".join(filter(None, (f"{PREFIX}part=head", prefix and _below(prefix))))
        return [
            key
            for each in self._secrets.metadata(selector)
            if (key := annotations_of(each).get("key"))
        ]

    def _tidy(self, prefix: str) -> None:
        with suppress(DunnageError):
            for each in self._secrets.metadata(f"{_below(prefix)},{PREFIX}part=reserved"):
                self._secrets.delete(each["metadata"]["name"], tag_of(each))
            for key in self._collect(_below(prefix)):
                # Under the lock nobody should be writing. One who is will only have to start again.
                if head := self._secrets.get(name := object_name(key)):
                    notes = self._notes(key, head) | {"tidied": tag_of(head)}
                    first = base64.b64decode(head.get("data", {}).get("gzip", ""))
                    self._put(
                        key, name, tag_of(head), "head" if first else "reserved", notes, first
                    )
                self._collect(f"{PREFIX}key={fingerprint(key)}")

    def _collect(self, selector: str) -> set[str]:
        """Delete the chunks that no head has or can come to have. No clock is involved.

        Return the keys with chunks that a writer could still be about to use.
        """
        heads: dict[str, Object | None] = {}
        unfinished = set()
        with suppress(DunnageError):  # the next run collects them
            # Heads are read after the list: one that has moved on never has its old tag again.
            for chunk in self._secrets.metadata(f"{selector},{PREFIX}part=chunk"):
                notes = annotations_of(chunk)
                if notes.get("format") != str(formats.STORE):
                    continue
                if (key := notes["key"]) not in heads:
                    heads[key] = self._secrets.get(object_name(key), data=False)
                head = heads[key]
                if head and tag_of(head) == notes["replaces"]:
                    unfinished.add(key)
                elif not head or annotations_of(head).get("set") != notes["set"]:
                    self._secrets.delete(chunk["metadata"]["name"])
        return unfinished

    def _put(
        self, key: str, name: str, tag: str | None, part: str, notes: Object, data: bytes = b""
    ) -> Object:
        folders = key.split("/")[:-1]
        labels = {"part": part, "key": fingerprint(key)}
        for depth in range(1, len(folders) + 1):
            labels[f"in-{depth}"] = fingerprint("/".join(folders[:depth]))
        notes = {"format": str(formats.STORE), "key": key, **notes}
        content = {"gzip": base64.b64encode(data).decode()}
        return self._secrets.write(name, tag, labels, notes, type=_TYPE, data=content)

    def _notes(self, key: str, head: Object) -> dict[str, str]:
        notes = annotations_of(head)
        check_format(notes.get("format", "none"), f"{key} in the store {self.label}")
        return notes


def _below(prefix: str) -> str:
    return f"{PREFIX}in-{prefix.count('/') + 1}={fingerprint(prefix)}"


class _KubernetesLeases:
    def __init__(self, store: ClusterStore) -> None:
        self._store, self._objects = store, Objects(store.target, store.namespace, "Lease")

    def read(self, deployment: str) -> tuple[bytes | None, str | None]:
        found = self._objects.get(object_name(deployment))
        return (
            (annotations_of(found).get("lock", "").encode(), tag_of(found))
            if found
            else (None, None)
        )

    def write(self, deployment: str, lock: StoredLock, tag: str | None) -> None:
        self._store._mark()
        spec = {
            "holderIdentity": lock.holders[0].describe(),
            "leaseDurationSeconds": SILENCE_SECONDS,
            "acquireTime": _micro_time(lock.holders[0].since),
            "renewTime": _micro_time(lock.heartbeat),
        }
        notes = {"deployment": deployment, "lock": lock.model_dump_json()}
        self._objects.write(object_name(deployment), tag, {"part": "lock"}, notes, spec=spec)

    def remove(self, deployment: str, tag: str) -> None:
        self._objects.delete(object_name(deployment), tag)

    def cluster(self) -> tuple[str, Cluster]:
        return self._store.identity, self._objects.cluster


def _micro_time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
