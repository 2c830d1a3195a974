"""A Kubernetes client for objects of any kind, as plain dicts."""

from __future__ import annotations

import builtins
import os
from typing import Any

from dunnage.cluster.api import Api, ApiError, ignoring
from dunnage.cluster.discovery import ApiResource, Discovery
from dunnage.cluster.target import ClusterTarget

__all__ = ["ApiError", "ApiResource", "Cluster", "Object", "describe"]

Object = dict[str, Any]
_PAGE = 500


def describe(obj: Object) -> str:
    """Name an object, as in `Deployment web/frontend`."""
    metadata = obj["metadata"]
    return f"{obj['kind']} {'/'.join(filter(None, map(metadata.get, ('namespace', 'name'))))}"


def new_object(
    api_version: str, kind: str, name: str, namespace: str = "", labels: Any = (), **fields: Any
) -> Object:
    """Build an object. With no namespace, it is cluster-wide or is placed later."""
    metadata = {"name": name, "namespace": namespace, "labels": dict(labels)}
    given = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": given, **fields}


def address_of(obj: Object) -> tuple[str, str, str, str]:
    """Return the arguments with which `get`, `patch` and `delete` name this object."""
    metadata = obj["metadata"]
    return obj["apiVersion"], obj["kind"], metadata["name"], metadata.get("namespace", "")


class Cluster:
    """A cluster's client. With no namespace, `list` covers all, and other verbs the context's."""

    def __init__(self, target: ClusterTarget, api: Api) -> None:
        self.target, self.api, self.discovery = target, api, Discovery(api)

    @property
    def default_namespace(self) -> str:
        return self.api.credentials.namespace

    def resource(self, api_version: str, kind: str) -> ApiResource | None:
        return self.discovery.resource(api_version, kind)

    def get(self, api_version: str, kind: str, name: str, namespace: str = "") -> Object | None:
        """Return the object, or None if it or its kind does not exist."""
        if not name or not (resource := self.resource(api_version, kind)):
            return None
        return self.api.unless_missing(
            "GET", resource.path(namespace or self.default_namespace, name)
        )

    def list(
        self, api_version: str, kind: str, namespace: str = "", selector: str = "", fields: str = ""
    ) -> builtins.list[Object]:
        query = {"labelSelector": selector, "fieldSelector": fields, "limit": _PAGE}
        found: builtins.list[Object] = []
        if resource := self.resource(api_version, kind):
            with ignoring(404):
                for page in self.api.pages(resource.path(namespace), query):
                    items = page["items"] or ()
                    found += ({"apiVersion": api_version, "kind": kind} | each for each in items)
        return found

    def apply(
        self, obj: Object, *, dry_run: bool = False, force: bool = False, manager: str = "zarf"
    ) -> Object:
        """Apply server-side, and return the object as the server has it, or would have it."""
        resource = self.resource(obj["apiVersion"], obj["kind"])
        if resource is None:
            raise ApiError(
                f"the cluster has no kind {obj['kind']} in {obj['apiVersion']}",
                status=404,
                reason="NoSuchKind",
            )
        metadata = obj["metadata"]
        return self.api.json(
            "PATCH",
            resource.path(metadata.get("namespace") or self.default_namespace, metadata["name"]),
            query={"fieldManager": manager, "force": force and "true", "dryRun": dry_run and "All"},
            body=obj,
            content_type="application/apply-patch+yaml",
        )

    def ensure_namespace(self, name: str, labels: dict[str, str], manager: str = "zarf") -> None:
        """Create a namespace. One that exists keeps the labels that it has."""
        if not self.get("v1", "Namespace", name):
            self.apply(new_object("v1", "Namespace", name, labels=labels), manager=manager)

    def write(self, obj: Object, *, new: bool = False, dry_run: bool = False) -> Object:
        """Create or replace a whole object of a kind that the cluster has, merging nothing."""
        resource, metadata = self.resource(obj["apiVersion"], obj["kind"]), obj["metadata"]
        assert resource is not None
        namespace = metadata.get("namespace") or self.default_namespace
        return self.api.json(
            "POST" if new else "PUT",
            resource.path(namespace, "" if new else metadata["name"]),
            query={"fieldManager": "zarf", "dryRun": dry_run and "All"},
            body=obj,
        )

    def patch(self, api_version: str, kind: str, name: str, namespace: str, patch: Object) -> None:
        """Apply a JSON merge patch. An object that is gone is no error."""
        if resource := self.resource(api_version, kind):
            self.api.unless_missing(
                "PATCH",
                resource.path(namespace or self.default_namespace, name),
                query={"fieldManager": "zarf"},
                body=patch,
                content_type="application/merge-patch+json",
            )

    def delete(self, api_version: str, kind: str, name: str, namespace: str = "") -> None:
        """Delete an object without waiting. One that is already gone is no error."""
        if name and (resource := self.resource(api_version, kind)):
            path = resource.path(namespace or self.default_namespace, name)
            self.api.unless_missing("DELETE", path, query={"propagationPolicy": "Background"})

    def logs(
        self, namespace: str, pod: str, container: str, *, tail: int, previous: bool = False
    ) -> str:
        query = {"container": container, "tailLines": tail, "previous": previous and "true"}
        path = f"/api/v1/namespaces/{namespace}/pods/{pod}/log"
        return self.api.request("GET", path, query=query, patient=False).decode(errors="replace")

    def environment(self) -> dict[str, str]:
        """Return variables that point helm and kubectl here. kubectl has none for the context."""
        if not self.target.kubeconfig:
            names = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
            return {name: os.environ[name] for name in names if name in os.environ}
        files = os.pathsep.join(self.target.kubeconfig)
        return {"KUBECONFIG": files, "HELM_KUBECONTEXT": self.target.context}

    def helm_flags(self) -> builtins.list[str]:
        return [f"--kube-context={self.target.context}"] if self.target.kubeconfig else []
