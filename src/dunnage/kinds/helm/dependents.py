"""What Kubernetes deletes together with an object: a CRD's objects, a namespace's, and claims."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress

from dunnage.cluster.client import ApiError
from dunnage.cluster.documents import Object
from dunnage.cluster.objects import dig, group_kind, is_kept, label, name_of, namespace_of, uid_of
from dunnage.kinds.helm.live import LiveObjects, unless_forbidden

CLAIM = "PersistentVolumeClaim"
UNREADABLE = "objects that cannot be listed"
"""Stands for the contents when the cluster refuses to list them. They count as someone else's."""

# Controllers keep these up by themselves, often with no owner reference.
_BOOKKEEPING_KINDS = {
    ("", "Endpoints"),
    ("", "Event"),
    ("events.k8s.io", "Event"),
    ("coordination.k8s.io", "Lease"),
    ("metrics.k8s.io", "PodMetrics"),
}
_IN_EVERY_NAMESPACE = {
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("Secret", "private-registry"),
    ("Secret", "private-git-server"),
}


class Dependents:
    """Finds dependents. Each is named by its topmost owner, whose deletion deletes it too."""

    def __init__(self, live: LiveObjects) -> None:
        self._live, self._cluster = live, live.cluster
        self._claims: dict[str, list[Object]] = {}
        self._owners: dict[str, Object | None] = {}
        self.kept: set[str] = set()
        """The addresses returned so far whose object, or one that it owns, is marked `keep`."""

    def of_definition(self, crd: Object) -> list[str]:
        """Return the addresses of a CRD's objects, in all namespaces."""
        spec = crd["spec"]
        # The storage version can be read while the conversion webhook is down.
        served = sorted(spec["versions"], key=lambda v: (not v["served"], not v["storage"]))[0]
        if not served["served"]:
            return [UNREADABLE]
        return self._roots([(f"{spec['group']}/{served['name']}", spec["names"]["kind"])], "")

    def of_namespace(self, name: str) -> list[str]:
        """Return the addresses of what a namespace holds, without what every namespace has."""
        try:
            resources = list(self._cluster.discovery.preferred())
        except ApiError as error:
            if error.status == 0:
                raise
            return [UNREADABLE]
        kinds = [
            (each.api_version, each.kind)
            for each in resources
            if each.namespaced and each.listable
            if (each.api_version.rpartition("/")[0], each.kind) not in _BOOKKEEPING_KINDS
        ]
        return self._roots(kinds, name)

    def owned_claims(self, obj: Object) -> list[str]:
        """Return the claims that the garbage collector deletes after this live object."""
        group = group_kind(obj)[0]
        if not namespace_of(obj) and ("." not in group or group.endswith(".k8s.io")):
            return []  # a ClusterRole or the like is not worth listing every claim
        owned = [
            claim
            for claim in self.claims_in(namespace_of(obj))
            # A claim that a pod owns is an ephemeral volume.
            if not any(each["kind"] == "Pod" for each in _references(claim))
            if any(uid_of(owner) == uid_of(obj) for owner in self._ancestors(claim))
        ]
        self.kept.update(map(self._live.address, filter(is_kept, owned)))
        return sorted(map(self._live.address, owned))

    def claims_in(self, namespace: str) -> list[Object]:
        """List a namespace's claims. Someone who may not list them sees none."""
        if namespace not in self._claims:
            read = partial(self._cluster.list, "v1", CLAIM, namespace)
            self._claims[namespace] = unless_forbidden(read, [])
        return self._claims[namespace]

    def _roots(self, kinds: Iterable[tuple[str, str]], namespace: str) -> list[str]:
        def addresses(kind: tuple[str, str]) -> list[str]:
            try:
                found = self._cluster.list(*kind, namespace)
            except ApiError as error:
                if error.status == 0:
                    raise
                return [UNREADABLE]
            counted = list(filter(self._counts, found))
            roots = [self._live.address([each, *self._ancestors(each)][-1]) for each in counted]
            self.kept.update(compress(roots, map(is_kept, counted)))
            return roots

        with ThreadPoolExecutor(8) as pool:
            return sorted({each for found in pool.map(addresses, kinds) for each in found})

    def _counts(self, obj: Object) -> bool:
        if dig(obj, "metadata", "deletionTimestamp"):
            return False
        if (obj["kind"], name_of(obj)) in _IN_EVERY_NAMESPACE:
            return False
        if group_kind(obj) == ("", "Secret") and label(obj, "owner") == "helm":
            release = self._live.release
            return (namespace_of(obj), label(obj, "name")) != (release.namespace, release.name)
        # The garbage collector is about to delete one whose owners are all gone.
        owners = [self._owner(each, obj) for each in _references(obj)]
        return not owners or any(owners)

    def _ancestors(self, obj: Object) -> list[Object]:
        """Follow the first owner that exists, upwards."""
        chain = [obj]
        while True:
            owners = (self._owner(each, chain[-1]) for each in _references(chain[-1]))
            owner = next(filter(None, owners), None)
            if owner is None or uid_of(owner) in map(uid_of, chain):
                return chain[1:]
            chain.append(owner)

    def _owner(self, reference: Object, dependent: Object) -> Object | None:
        """Fetch an owner, or None if it is gone. An unreadable one is known by name alone."""
        uid, namespace = reference["uid"], namespace_of(dependent)
        if uid not in self._owners:
            kind = {key: reference[key] for key in ("apiVersion", "kind")}
            named = kind | {"metadata": {"name": reference["name"], "namespace": namespace}}
            named["metadata"]["uid"] = uid
            found: Object | None = named
            try:
                if self._live.is_served(named):
                    found = self._live.get(named)
            except ApiError as error:
                if error.status == 0:
                    raise
            self._owners[uid] = found if uid_of(found) == uid else None
        return self._owners[uid]


def _references(obj: Object) -> list[Object]:
    return list(dig(obj, "metadata", "ownerReferences") or ())
