"""Finding a release's objects in the cluster, and naming them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from dunnage.cluster.api import ApiError
from dunnage.cluster.bulk import Place, list_alike, place_of
from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import (
    annotation,
    dig,
    group_kind,
    is_definition,
    mapping_at,
    name_of,
    namespace_of,
    without_source,
)
from dunnage.kinds.helm.releases import ReleaseId
from dunnage.process.retry import retry
from dunnage.process.stop import Stop

T = TypeVar("T")
D = TypeVar("D")
_NAME, _NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"


def owner_of(live: Object) -> ReleaseId | None:
    name = annotation(live, _NAME)
    return ReleaseId(annotation(live, _NAMESPACE) or "", name) if name else None


def defined_by(crd: Object) -> tuple[str, str]:
    """The group and kind that a CustomResourceDefinition defines."""
    return dig(crd, "spec", "group"), dig(crd, "spec", "names", "kind")


class LiveObjects:
    def __init__(self, cluster: Cluster, release: ReleaseId, brought: Iterable[Object] = ()):
        """Definitions among `brought` tell the scope of kinds that the cluster lacks."""
        self.cluster, self.release = cluster, release
        self._definitions = {defined_by(each): each for each in brought if is_definition(each)}
        self._scopes: dict[tuple[str, str], bool | None] = {}
        self._listed: dict[Place, Object] = {}
        self.absent_namespaces: set[str] = set()
        """Known not to exist, so that nothing in them need be asked for."""

    def is_served(self, obj: Object) -> bool:
        return self._served_scope(obj) is not None

    def forget_kinds(self) -> None:
        """Clear the cached kinds, after the cluster has been given a new CRD."""
        self._scopes.clear()

    def definition_of(self, obj: Object) -> Object | None:
        return self._definitions.get(group_kind(obj))

    def namespace(self, obj: Object) -> str:
        if (namespaced := self._served_scope(obj)) is None:
            namespaced = dig(self.definition_of(obj), "spec", "scope") != "Cluster"
        return (namespace_of(obj) or self.release.namespace) if namespaced else ""

    def address(self, obj: Object) -> str:
        """`Kind/namespace/name`. A kind that is not Kubernetes' own has its group too."""
        group, kind = group_kind(obj)
        if "." in group and not group.endswith(".k8s.io"):
            kind = f"{kind}.{group}"
        name = name_of(obj) or f"{dig(obj, 'metadata', 'generateName') or ''}*"
        return "/".join(filter(None, (kind, self.namespace(obj), name)))

    def get(self, obj: Object) -> Object | None:
        if not self.could_exist(obj):
            return None
        api_version, kind, namespace, name = place = place_of(obj, self.namespace(obj))
        return self._listed.pop(place, None) or self.cluster.get(api_version, kind, name, namespace)

    def distinct(self, objects: Sequence[Object]) -> list[Object]:
        """Keep the last of the objects that share a name, which is the one that applying leaves."""
        named = {self.address(o) if name_of(o) else i: o for i, o in enumerate(objects)}
        return list(named.values())

    def could_exist(self, obj: Object) -> bool:
        known = bool(name_of(obj)) and self.is_served(obj)
        return known and self.namespace(obj) not in self.absent_namespaces

    def for_each(self, work: Callable[[Object], T], objects: Sequence[Object]) -> list[T]:
        """Run `work` in parallel. Only its first `get` of an object may be cached."""
        places = ((place_of(o, self.namespace(o)), o) for o in objects if self.could_exist(o))
        self._listed = list_alike(self.cluster, places)
        try:
            with ThreadPoolExecutor(8) as pool:
                return list(pool.map(work, objects))
        finally:
            self._listed = {}

    def placed(self, obj: Object) -> Object:
        """A copy that names its namespace."""
        copy = without_source(obj)
        copy["metadata"].pop("namespace", None)
        if namespace := self.namespace(obj):
            copy["metadata"]["namespace"] = namespace
        return copy

    def as_helm_sends(self, obj: Object) -> Object:
        copy = self.placed(obj)
        mapping_at(copy, "metadata", "labels")["app.kubernetes.io/managed-by"] = "Helm"
        notes = mapping_at(copy, "metadata", "annotations")
        notes.update({_NAME: self.release.name, _NAMESPACE: self.release.namespace})
        return copy

    def _served_scope(self, obj: Object) -> bool | None:
        key = (str(obj["apiVersion"]), str(obj["kind"]))
        if key not in self._scopes:
            resource = self.cluster.resource(*key)
            self._scopes[key] = resource.namespaced if resource else None
        return self._scopes[key]


def retry_on_conflict(work: Callable[[], T]) -> T:
    """Start again, up to seven times, when someone else writes to the object in between."""
    return retry(work, [0] * 7, Stop(), when=lambda e: isinstance(e, ApiError) and e.status == 409)


def unless_forbidden(read: Callable[[], T], default: D) -> T | D:
    """The result of `read`, or `default` for a user who lacks the right to make that request."""
    try:
        return read()
    except ApiError as error:
        if error.status != 403:
            raise
        return default
