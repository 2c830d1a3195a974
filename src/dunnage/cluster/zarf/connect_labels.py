"""The Services that packages offer by name, with the label `zarf.dev/connect-name`."""

from __future__ import annotations

from dunnage.cluster.client import Cluster
from dunnage.cluster.zarf.state import (
    GIT_PORT,
    GIT_SERVICE,
    NAMESPACE,
    REGISTRY_PORT,
    REGISTRY_SERVICE,
)
from dunnage.errors import DunnageError, suggest
from dunnage.frozen import Frozen

_LABEL = "zarf.dev/connect-name"
_BUILT_IN = {
    "REGISTRY": (REGISTRY_SERVICE, REGISTRY_PORT, "/v2/_catalog"),
    "GIT": (GIT_SERVICE, GIT_PORT, ""),
}


class ConnectTarget(Frozen):
    name: str
    namespace: str
    service: str
    port: int
    url: str = ""
    """What follows the port."""
    description: str = ""


def connections(cluster: Cluster) -> list[ConnectTarget]:
    found = []
    for service in cluster.list("v1", "Service", selector=_LABEL):
        metadata = service["metadata"]
        notes = metadata.get("annotations", {})
        found += [
            ConnectTarget(
                name=metadata["labels"][_LABEL],
                namespace=metadata["namespace"],
                service=metadata["name"],
                port=first["port"],
                url=notes.get("zarf.dev/connect-url", ""),
                description=notes.get("zarf.dev/connect-description", ""),
            )
            for first in service["spec"].get("ports", [])[:1]
        ]
    return sorted(found, key=lambda each: (each.name, each.namespace))


def find_connection(cluster: Cluster, name: str, namespace: str | None = None) -> ConnectTarget:
    if name.upper() in _BUILT_IN:
        service, port, url = _BUILT_IN[name.upper()]
        return ConnectTarget(name=name, namespace=NAMESPACE, service=service, port=port, url=url)
    offered = [each for each in connections(cluster) if namespace in (None, each.namespace)]
    if found := next((each for each in offered if each.name == name), None):
        return found
    raise DunnageError(
        f"no Service has the label {_LABEL}={name}",
        remedy=suggest(name, [*_BUILT_IN, *(each.name for each in offered)], noun="connections"),
    )
