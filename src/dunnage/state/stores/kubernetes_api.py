"""The Secrets and Leases of one namespace, by requests that a namespaced Role allows."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dunnage.cluster import connect
from dunnage.cluster.api import ApiError, ApiUnavailable, ignoring, is_transient
from dunnage.cluster.client import Cluster, Object, new_object
from dunnage.cluster.names import MANAGED_BY_DUNNAGE
from dunnage.cluster.target import ClusterTarget
from dunnage.errors import DunnageError
from dunnage.state.stores.base import Forbidden, StoreUnreachable
from dunnage.state.stores.retry import Raced

PREFIX = "store.dunnage.dev/"
"""The prefix of the store's labels and annotations."""
_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_PLACES = {
    "Secret": ("v1", "/api/v1/namespaces/{}/secrets"),
    "Lease": ("coordination.k8s.io/v1", "/apis/coordination.k8s.io/v1/namespaces/{}/leases"),
}
_PAGE = 1000
_reached: set[str] = set()
"""The servers that this process has connected to."""


def fingerprint(text: str) -> str:
    """Return a digest that is valid in a name or a label."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def object_name(text: str) -> str:
    hint = re.sub(r"[^a-z0-9]+", "-", text.lower())[-80:].strip("-")
    return "-".join(filter(None, ("dunnage", hint, fingerprint(text))))


def annotations_of(found: Object) -> dict[str, str]:
    notes = found["metadata"].get("annotations") or {}
    return {key.removeprefix(PREFIX): notes[key] for key in notes if key.startswith(PREFIX)}


def tag_of(found: Object) -> str:
    return f"{found['metadata']['uid']} {found['metadata']['resourceVersion']}"


def _conditions(tag: str) -> dict[str, str]:
    """Build preconditions. With the UID, an update cannot recreate a deleted Lease."""
    return dict(zip(("uid", "resourceVersion"), tag.split(), strict=True))


class Objects:
    """The Secrets or the Leases of a store's namespace. API errors become a store's errors."""

    def __init__(self, target: ClusterTarget, namespace: str, kind: str) -> None:
        self._target, self._namespace, self._kind = target, namespace, kind
        self._api_version, path = _PLACES[kind]
        self._path = path.format(namespace)
        self._store = f"the store kubernetes://{namespace}"

    @property
    def cluster(self) -> Cluster:
        try:
            cluster = connect.connect(self._target)
        except connect.ClusterUnreachable as error:
            if is_transient(error.status):
                raise StoreUnreachable.of(error.problems) from error
            raise
        _reached.add(self._target.server)
        return cluster

    @property
    def reached(self) -> bool:
        return self._target.server in _reached

    def get(self, name: str, *, data: bool = True) -> Object | None:
        options = {} if data else {"accept": _METADATA.format("")}
        with self._explained():
            return self.cluster.api.unless_deleted("GET", f"{self._path}/{name}", **options)

    def metadata(self, selector: str) -> list[Object]:
        query = {"labelSelector": selector, "limit": _PAGE}
        with self._explained():
            pages = self.cluster.api.pages(self._path, query, accept=_METADATA.format("List"))
            return [each for page in pages for each in page["items"] or ()]

    def write(
        self, name: str, tag: str | None, labels: Object, notes: Object, **fields: Any
    ) -> Object:
        """Replace the object that has this tag, or with None, create it."""
        metadata = {
            "name": name,
            "labels": MANAGED_BY_DUNNAGE | {PREFIX + key: value for key, value in labels.items()},
            "annotations": {PREFIX + key: value for key, value in notes.items()},
            **(_conditions(tag) if tag else {}),
        }
        body = {"apiVersion": self._api_version, "kind": self._kind, "metadata": metadata, **fields}
        method, path = ("PUT", f"{self._path}/{name}") if tag else ("POST", self._path)
        with self._explained():
            try:
                return self.cluster.api.json(method, path, body=body, accept=_METADATA.format(""))
            except ApiError as error:
                if error.reason == "NotFound" and not tag:
                    self._make_namespace()
                    return self.cluster.api.json(method, path, body=body)
                if error.reason == "NotFound":
                    raise Raced(f"the {self._kind} {name}") from error
                raise

    def delete(self, name: str, tag: str | None = None) -> None:
        body = {"preconditions": _conditions(tag)} if tag else None
        with self._explained(), ignoring("NotFound"):
            self.cluster.api.request("DELETE", f"{self._path}/{name}", body=body)

    def _make_namespace(self) -> None:
        body = new_object("v1", "Namespace", self._namespace, labels=MANAGED_BY_DUNNAGE)
        try:
            with suppress(Raced), self._explained():
                self.cluster.api.request("POST", "/api/v1/namespaces", body=body)
        except Forbidden as error:
            raise Forbidden(
                f"the namespace of {self._store} does not exist, and you may not create it",
                detail=error.problems[0].detail,
                remedy=f"Have it created with `kubectl create namespace {self._namespace}`.",
            ) from error

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            said, remedy = error.problems[0].summary, error.problems[0].remedy
            if error.status in (409, 410):  # 410: a long list outlasted its snapshot
                raise Raced(f"a {self._kind} of {self._store}") from error
            if error.lacks_permission:
                raise Forbidden(
                    f"you may not use {self._store}",
                    detail=said,
                    remedy=f"You need a Role on secrets and leases in the namespace "
                    f"{self._namespace}: get and list to read; create, update and delete to write.",
                ) from error
            failure = StoreUnreachable if isinstance(error, ApiUnavailable) else DunnageError
            raise failure(f"{self._store} cannot be used", detail=said, remedy=remedy) from error
