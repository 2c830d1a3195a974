"""Reading stored objects whose API version the cluster no longer serves."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import Object

# Kubernetes moved the kinds of `extensions` to these groups. The objects stayed the same ones.
_FROM_EXTENSIONS = ("apps/v1", "networking.k8s.io/v1", "policy/v1beta1")


def served(cluster: Cluster, objects: Iterable[Object]) -> list[Object]:
    """Return the objects, each in a version that the cluster serves if it has the kind at all."""

    @cache
    def version(api_version: str, kind: str) -> str:
        moved = _FROM_EXTENSIONS if api_version.startswith("extensions/") else ()
        found = (cluster.discovery.in_any_version(each, kind) for each in (api_version, *moved))
        return next((each.api_version for each in found if each), api_version)

    return [o | {"apiVersion": version(str(o["apiVersion"]), str(o["kind"]))} for o in objects]
