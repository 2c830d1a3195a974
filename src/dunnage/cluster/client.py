"""A Kubernetes client for objects of any kind, as plain dicts, with API discovery."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from dunnage.cluster.api import Api, ApiError, ignoring
from dunnage.cluster.target import ClusterTarget


@dataclass(frozen=True)
class ApiResource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    aliases: tuple[str, ...] = ()
    listable: bool = True

    def path(self, namespace: str = "", name: str = "") -> str:
        within = ("namespaces", namespace) if self.namespaced and namespace else ()
        parts = filter(None, (*within, self.plural, name))
        return "/".join((_root(self.api_version), *(quote(part, safe="") for part in parts)))


def _root(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"


class Discovery:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._known: dict[str, dict[str, ApiResource]] = {}

    def resource(self, api_version: str, kind: str) -> ApiResource | None:
        if not api_version:
            return None
        return self._known.get(api_version, {}).get(kind) or self._read(api_version).get(kind)

    def in_any_version(self, api_version: str, kind: str) -> ApiResource | None:
        """Find a kind in this version, or else in another version of its group."""
        if found := self.resource(api_version, kind):
            return found
        group = api_version.rpartition("/")[0]
        others = (each for each in self._versions() if each.rpartition("/")[0] == group)
        return next(filter(None, (self.resource(each, kind) for each in others)), None)

    def named(self, text: str) -> ApiResource | None:
        """Find a kind by a name that kubectl takes, such as `Pod`, `deploy` or `jobs.v1.batch`."""
        name, _, qualifier = text.lower().partition(".")
        for api_version in self._versions():
            group, _, version = api_version.rpartition("/")
            if not f"{group}.".startswith(f"{qualifier}.") and qualifier not in (
                "",
                f"{version}.{group}".rstrip("."),
            ):
                continue
            try:
                resources = self._read(api_version, patient=False)
            except ApiError as error:
                if error.status == 0:
                    raise
                continue  # an add-on's API that is down must not hide the others
            for each in resources.values():
                if name in (each.kind.lower(), each.plural, *each.aliases):
                    return each
        return None

    def preferred(self) -> Iterator[ApiResource]:
        """Yield each kind that the cluster serves once, in the most preferred version it has."""
        seen: set[tuple[str, str]] = set()
        for api_version in self._versions():
            for kind, resource in self._read(api_version, patient=False).items():
                if (key := (api_version.rpartition("/")[0], kind)) not in seen:
                    seen.add(key)
                    yield resource

    def _versions(self) -> Iterator[str]:
        """Yield every API version, each group's preferred one first."""
        yield "v1"
        for group in self._api.json("GET", "/apis")["groups"]:
            yield from (each["groupVersion"] for each in group["versions"])

    def _read(self, api_version: str, *, patient: bool = True) -> dict[str, ApiResource]:
        listed = self._api.unless_missing("GET", _root(api_version), patient=patient) or {}
        self._known[api_version] = found = {
            each["kind"]: ApiResource(
                api_version,
                each["kind"],
                each["name"],
                each["namespaced"],
                (each.get("singularName", ""), *each.get("shortNames", ())),
                "list" in (each.get("verbs") or ()),
            )
            for each in listed.get("resources") or ()
            if "/" not in each["name"]
        }
        return found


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
        """Return the variables with which Helm reaches this cluster as the same user.

        Helm runs a credential plugin itself, and any variable may choose that plugin's identity.
        So it then gets them all, except its own, which could replace the server or the user.
        """
        if not self.target.kubeconfig:
            names = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT")
            return {name: os.environ[name] for name in names if name in os.environ}
        files = os.pathsep.join(self.target.kubeconfig)
        for_plugin = os.environ.items() if self.api.credentials.has_plugin else ()
        passed = {name: value for name, value in for_plugin if not name.startswith("HELM_")}
        return passed | {"KUBECONFIG": files, "HELM_KUBECONTEXT": self.target.context}

    def helm_flags(self) -> builtins.list[str]:
        return [f"--kube-context={self.target.context}"] if self.target.kubeconfig else []
