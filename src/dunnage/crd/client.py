"""Finding Packages, for the commands that also work where there is no controller."""

from __future__ import annotations

from dataclasses import dataclass

from pydantic import ValidationError

from dunnage.cluster.api import ignoring
from dunnage.cluster.client import ApiError, Cluster, Object
from dunnage.cluster.connect import connect
from dunnage.crd import names
from dunnage.crd.package import PackageResource
from dunnage.errors import DunnageError
from dunnage.formats import newer_format
from dunnage.state.stores.base import Store
from dunnage.state.stores.kubernetes import ClusterStore


@dataclass(frozen=True)
class ListedResource:
    """A Package in a listing, parsed on demand, so that a bad one spoils no other."""

    namespace: str
    name: str
    whole: Object

    def read(self) -> PackageResource:
        return read_package(self.whole)


def read_package(found: Object) -> PackageResource:
    try:
        return PackageResource.model_validate(found)
    except ValidationError as error:
        metadata = found["metadata"]
        raise DunnageError(
            f"this dunnage cannot read the Package {metadata['namespace']}/{metadata['name']}",
            detail="\n".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()),
            remedy="Use the version of dunnage that installed the controller.",
        ) from None


def get_package(cluster: Cluster, namespace: str, name: str) -> PackageResource | None:
    found = cluster.api.unless_missing("GET", names.packages_path(namespace, name))
    return read_package(found) if found else None


def check_served(cluster: Cluster) -> None:
    """Refuse a cluster that serves only a newer version, and would seem to have none."""
    with ignoring(403, 404):
        group = cluster.api.json("GET", f"/apis/{names.GROUP}")
        served = [each["version"] for each in group.get("versions") or ()]
        if served and names.VERSION not in served:
            raise newer_format("the cluster's Package resource", served[0], names.VERSION)


def list_packages(cluster: Cluster, namespace: str = "", name: str = "") -> list[ListedResource]:
    """List Packages. If listing all namespaces is forbidden, list the context's."""
    query = {"fieldSelector": name and f"metadata.name={name}"}
    for within in [namespace] if namespace else ["", cluster.default_namespace]:
        try:
            found = cluster.api.json("GET", names.packages_path(within), query=query)
        except ApiError as error:
            if error.status == 404:
                check_served(cluster)
                break
            if error.status != 403:
                raise
        else:
            # One in the controller's namespace never runs, and can have no store.
            items = ((o["metadata"], o) for o in found["items"] or ())
            listed = (ListedResource(about["namespace"], about["name"], o) for about, o in items)
            return [each for each in listed if each.namespace != names.NAMESPACE]
    return []


def only_package(cluster: Cluster, name: str, remedy: str) -> PackageResource | None:
    """Find the Package of that name in any namespace. `remedy` is for when several match."""
    found = list_packages(cluster, name=name)
    if found[1:]:
        namespaces = ", ".join(each.namespace for each in found)
        raise DunnageError(f"each of {namespaces} has a Package named {name}", remedy=remedy)
    return found[0].read() if found else None


def packages_of(store: Store, name: str = "") -> list[PackageResource]:
    """Return the Packages whose records this store keeps, or is going to."""
    return [each.read() for each in listed_for(store, name)]


def listed_for(store: Store, name: str = "") -> list[ListedResource]:
    if not isinstance(store, ClusterStore):
        return []
    return list_packages(connect(store.target), store.namespace, name)


def refuse_if_managed(store: Store, name: str) -> None:
    """Refuse a manual change to a deployment that the controller would revert."""
    for package in packages_of(store, name):
        if package.spec.suspend:
            continue
        namespace = package.metadata.namespace
        which = f"{names.DEFINITION} {name} -n {namespace}"
        raise DunnageError(
            f"{name} is managed by the controller, as the Package {namespace}/{name}",
            detail="To upgrade it:       dunnage deploy PKG --managed\n"
            "To correct drift:    the same, with --drift correct\n"
            f"To work by hand:     kubectl patch {which} --type merge "
            """-p '{"spec":{"suspend":true}}'\n"""
            f"To delete it:        kubectl delete {which}",
            remedy=f"Its deletionPolicy is {package.spec.deletion_policy}. Under orphan, deleting "
            "it hands the deployment back to you. Under destroy, that removes everything.",
        )
